"""Random halves of a table, for fits that are judged on the rows they did not see."""

import copy
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from fcl_ext._common.ranks import Ranks
from fcl_ext.contrast._inputs import MOST_FORMED_FEATURES, Source

# Below this many rows or columns, a fit's time is not in its linear algebra.
_LEAST_NARROWED = 400
_SAMPLE_ROWS = 256


class Fold(NamedTuple):
    """A fit to half the rows, α included, with m clusters or components."""

    fitted: NDArray  # [n] bool; a background's rows follow the target's
    weights: NDArray  # [m, d]: projects rows in their own units
    p_values: NDArray  # [m]
    least_p_values: NDArray  # [m]: what a clean separation would have given
    fraction: NDArray  # [2, m]: the held-out overlap or variance ratio, to be summed over folds
    repeated: NDArray  # [m, d]: these rows' components at the whole table's α


def stratified_half(groups: NDArray, rng: np.random.Generator) -> NDArray:
    """A mask of half the rows of every group. The odd rows go to either side in turn."""
    shuffled = rng.permutation(len(groups))
    half = np.zeros(len(groups), bool)
    half[shuffled[np.argsort(groups[shuffled], kind="stable")][::2]] = True
    return half


def random_half(source: Source, rng: np.random.Generator, ranks: Ranks) -> NDArray:
    """This rank's part of a mask of half the rows, which is the same however they are shared."""
    counts = ranks.gather(source.rows)
    start = sum(counts[: ranks.own])
    return rng.permutation(np.arange(sum(counts)) % 2 == 0)[start : start + source.rows]


def for_refits(source: Source, scaling: str) -> Source:
    """The same rows, to be fitted in float32 and a rough basis where that saves most of the time.

    Their rounding is far below the difference between two samples, unless the columns have large
    offsets or, unscaled, very different spreads.
    """
    narrow = copy.copy(source)
    narrow.dtype, narrow.is_resample = torch.float32, True
    if source.is_sparse and source.features > MOST_FORMED_FEATURES:
        return narrow  # The passes over the rows see for themselves when they need float64.
    if min(source.rows, source.features) < _LEAST_NARROWED:
        return source
    sample = source.subset(np.linspace(0, source.rows - 1, _SAMPLE_ROWS).astype(int))
    rows = np.concatenate([rows.cpu().numpy() for _, rows in sample.read(torch.float64)])
    sizes, spreads = np.abs(rows).max(axis=0), np.ptp(rows, axis=0)
    sizes, spreads = sizes[spreads > 0], spreads[spreads > 0]
    if not (sizes.size and (sizes < np.minimum(1e3 * spreads, 1e12)).all() and sizes.min() > 1e-12):
        return source
    if scaling == "none" and spreads.max() > 30 * np.median(spreads):
        return source
    return narrow
