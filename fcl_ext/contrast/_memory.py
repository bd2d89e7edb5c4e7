"""How much memory a fit needs, so that one too large can be refused before it starts."""

from contextlib import suppress

import torch

from fcl_ext._sweep.covariances import is_wide, spans_rows
from fcl_ext._sweep.iterative.steps import MOST_RUNNING
from fcl_ext._sweep.overlap import MOST_BINS
from fcl_ext._sweep.rows import CHUNK_BYTES, Table

_ALWAYS_FITS = 1 << 30


def covariances_fit(table: Table, scaling: str) -> bool:
    """Whether every rank has room for the groups' matrices alone, which a fit holds together."""
    try:
        require_room(table, scaling)
    except ValueError:
        return False
    return True


def require_room(table: Table, scaling: str, alphas: int = 1) -> None:
    """Refuses a fit whose covariances, or else whose components, exceed free memory."""
    size, each = table.dtype.itemsize, "a covariance"
    if table.hold:
        needed, each = 4 * table.groups * alphas * table.features * size, "a path"
    elif spans_rows(table.rows, table.features, scaling):
        needed = table.groups * table.rows**2 * size
    else:
        needed = table.groups * table.features**2 * (8 + size)
    if needed <= _ALWAYS_FITS:
        return
    with table.ranks.failing_together(), suppress(ModuleNotFoundError):
        # It needs psutil, without which the estimators still work.
        from fcl_ext._common.memory import require_memory

        job = f"{each} of {table.features:,} features for each of {table.groups:,} groups"
        require_memory(needed, job, "use fewer features, or label some clusters -1")


def fit_bytes(
    rows: int,
    features: int,
    groups: int,
    *,
    alphas: int = 40,
    itemsize: int = 8,
    scaling: str = "pooled",
    in_rows: bool = False,
) -> int:
    """An upper estimate of a fit's peak beyond its input; ``groups`` is 2 for cPCA."""
    threads = torch.get_num_threads()
    spanning_rows = 2 * rows if scaling == "separate" else rows
    if in_rows:
        size = 0
        # Each search under way has a basis of 96 vectors, with two products of each.
        inputs = min(groups, MOST_RUNNING) * 400 * features * itemsize + 100 * rows
    elif is_wide(spanning_rows, features):
        size = spanning_rows
        bases = groups if scaling == "separate" else 1
        inputs = size * features * (3 * 8 + (3 + bases) * itemsize) + bases * size**2 * itemsize
    else:
        size = features
        # Moments in float64: each group's, the partial merges, and each thread's partial sums.
        inputs = (groups + int(groups).bit_length() + 5 + threads) * size**2 * 8
    pencils = (groups + 1 + 3 * threads) * size**2 * itemsize
    paths = groups * alphas * features * (8 + 5 * itemsize)
    fixed = 4 * CHUNK_BYTES + (2 + threads) * 8 * MOST_BINS
    return int(inputs + pencils + paths + fixed)
