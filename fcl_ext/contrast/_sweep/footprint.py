"""The memory that each representation takes beyond the input: at its peak, and kept by the model.

tests/contrast/sweep/test_footprint.py holds the peaks against the process's resident size.
"""

from typing import NamedTuple

import torch

from fcl_ext.contrast._sweep import rows
from fcl_ext.contrast._sweep.solvers.steps import (
    BLOCKS_IN_BASIS,
    BLOCKS_IN_LONE_BASIS,
    LANES,
    MOST_RUNNING,
)

# One far outlier narrows ccPCA's bins to a number of order n^(5/6). Past this, axes take turns.
MOST_BINS = 1 << 20
# The projections that the two passes of an overlap share, unless one panel of axes takes more.
KEPT_PROJECTIONS = 32 << 20
# The native pools of small blocks, and Python's own objects.
_SMALL_CHANGE = 16 << 20


class Sizes(NamedTuple):
    rows: int
    features: int
    pencils: int  # one for cPCA, and one for each of ccPCA's clusters
    components: int
    alphas: int
    itemsize: int


class Footprint(NamedTuple):
    peak: int
    kept: int


def of_covariances(sizes: Sizes, in_one_call: bool) -> Footprint:
    entries, groups = sizes.features**2, sizes.pencils + 1
    # In float64: each group's scatter, the rests that are being pooled, and two temporaries.
    scatters = groups + (groups if in_one_call else 2 * (sizes.pencils - 1).bit_length()) + 2
    # Threads that take a whole group each have sums of their own.
    sums = min(torch.get_num_threads(), groups // 2) * (8 + sizes.itemsize)
    building = entries * (8 * scatters + sums)
    matrices = groups * entries * sizes.itemsize
    return _total(sizes, matrices, max(building, _solving(sizes, sizes.features)))


def of_span(sizes: Sizes, order: int, bases: int) -> Footprint:
    entries = order * sizes.features
    # The gathered rows, centred in float64, then standardised, and padded for the basis.
    building = entries * (8 + 4 * sizes.itemsize)
    matrices = (bases * entries + (bases + sizes.pencils) * order**2) * sizes.itemsize
    return _total(sizes, matrices, max(building, _solving(sizes, order)))


def of_rows(sizes: Sizes, copied_bytes: int) -> Footprint:
    # A search has a basis and two products of each vector. One at a time restarts, and one may have
    # to work in float64.
    block = max(LANES, sizes.components) * sizes.features * sizes.itemsize
    blocks = max(BLOCKS_IN_BASIS * (min(sizes.pencils, MOST_RUNNING) + 1), 2 * BLOCKS_IN_LONE_BASIS)
    searches = (3 * blocks + 32 + torch.get_num_threads()) * block
    searches = (
        max(searches, KEPT_PROJECTIONS + LANES * 8 * sizes.rows) if sizes.alphas > 1 else searches
    )
    # Each group's and each rest's columns, and each row's group and place.
    columns = 16 * 8 * (sizes.pencils + 1) * sizes.features + 40 * sizes.rows
    return _total(sizes, copied_bytes + columns, searches)


def _solving(sizes: Sizes, order: int) -> int:
    """Each thread factors a contrast of its own. The ratio method takes up to 48 bytes an entry."""
    return (48 + 2 * min(torch.get_num_threads(), sizes.alphas) * sizes.itemsize) * order**2


def _total(sizes: Sizes, pencils: int, working: int) -> Footprint:
    """Adds what all representations need: the results, chunks of rows, and ccPCA's histograms."""
    axes = sizes.pencils * sizes.alphas
    path = axes * sizes.components * sizes.features * sizes.itemsize
    chunks = 3 * min(rows.CHUNK_BYTES, sizes.rows * (sizes.features * sizes.itemsize + 32))
    bins = min(MOST_BINS, axes * sizes.rows) * 8 * (2 + torch.get_num_threads())
    kept = pencils + path
    return Footprint(kept + working + 4 * path + chunks + bins + _SMALL_CHANGE, kept)
