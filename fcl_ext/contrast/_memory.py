"""How much memory a fit needs, so that one too large can be refused before it starts."""

from contextlib import suppress

import torch

from fcl_ext._sweep.covariances import is_wide, spans_rows
from fcl_ext._sweep.overlap import MOST_BINS
from fcl_ext._sweep.rows import CHUNK_BYTES, Table

_ALWAYS_FITS = 1 << 30


def require_covariances(table: Table, scaling: str) -> None:
    """Refuses a fit if its groups' matrices alone, which it holds together, exceed free memory."""
    if spans_rows(table.rows, table.features, scaling):
        needed = table.groups * table.rows**2 * table.dtype.itemsize
    else:
        needed = table.groups * table.features**2 * (8 + table.dtype.itemsize)
    if needed <= _ALWAYS_FITS:
        return
    with table.ranks.failing_together(), suppress(ModuleNotFoundError):
        # It needs psutil, without which the estimators still work.
        from fcl_ext._memory import require_memory

        job = f"a covariance of {table.features:,} features for each of {table.groups:,} groups"
        require_memory(needed, job, "use fewer features, or label some clusters -1")


def fit_bytes(
    rows: int,
    features: int,
    groups: int,
    *,
    alphas: int = 40,
    itemsize: int = 8,
    scaling: str = "pooled",
) -> int:
    """An upper estimate of a fit's peak beyond its input; ``groups`` is 2 for cPCA."""
    threads = torch.get_num_threads()
    spanning_rows = 2 * rows if scaling == "separate" else rows
    if is_wide(spanning_rows, features):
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
