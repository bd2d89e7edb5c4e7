"""One-sided tests of two samples, which assume only that the rows could be exchanged.

All work on ranks, with ties broken at random. So skew, outliers and a mass of zeros leave their
null distributions as they are.
"""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

# Beyond this the rank sum is close to normal, and has lighter tails.
_MOST_EXACT_ROWS = 12
_MOST_EXACT_SUMS = 1 << 22


def cluster_p_value(inside: NDArray, outside: NDArray, rng: np.random.Generator) -> float:
    """Whether a cluster's projections are higher than the rest's, or further from the middle."""
    both = np.concatenate([inside, outside])
    if both.min() == both.max():
        return 1.0
    tests = (
        _rank_sum(_ranks(values, rng)[: len(inside)], len(outside))
        for values in (both, np.abs(both - np.median(both)))
    )
    return min(1.0, 2 * min(tests))


def spread_p_value(target: NDArray, background: NDArray, rng: np.random.Generator) -> float:
    """Whether the target's projections are more spread out, wherever each set lies.

    This is Moses's test, on the deviations within small random sets of rows, which do not depend on
    the centre. Distances from an estimated centre would, and with many equal values they would
    pass its error off as spread.
    """
    size = _set_size(len(target), len(background))
    ours, theirs = (_deviations(each, size, rng) for each in (target, background))
    if not ours.any():
        return 1.0
    # Rounding must not break ties, since it may favour one side.
    both = np.concatenate([ours, theirs])
    ranks = _ranks((both / both.max()).round(5), rng)
    # A few rows far out, such as a rare cell type, hardly move the sum of all ranks. So also take
    # the chance that as many of the very highest ranks would be the target's.
    beyond = np.arange(len(both) - 1 - ranks[len(ours) :].max())
    run = float(np.prod((len(ours) - beyond) / (len(both) - beyond)))
    return min(1.0, 2 * min(_rank_sum(ranks[: len(ours)], len(theirs)), run))


def least_cluster_p_value(inside: int, outside: int) -> float:
    """What samples of these sizes give if they do not overlap."""
    return min(1.0, 2 * _rank_sum(outside + np.arange(inside), outside))


def least_spread_p_value(target: int, background: int) -> float:
    size = _set_size(target, background)
    return least_cluster_p_value(target // size, background // size)


def holm(p_values: NDArray) -> NDArray:
    """Corrected for their number, so that the chance of any false alarm stays at the level."""
    order = np.argsort(p_values, kind="stable")
    corrected = np.empty(len(p_values))
    corrected[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return corrected.clip(max=1)


def _set_size(*counts: int) -> int:
    """Larger sets waste fewer rows on their centres, but too few sets can prove nothing."""
    return int(np.clip(min(counts) // 6, 2, 5))


def _deviations(values: NDArray, size: int, rng: np.random.Generator) -> NDArray:
    sets = rng.permutation(values)[: len(values) // size * size].reshape(size, -1)
    return (sets - sets[0]).std(axis=0)


def _ranks(values: NDArray, rng: np.random.Generator) -> NDArray:
    """From 0."""
    shuffled, ranks = rng.permutation(len(values)), np.empty(len(values), np.int64)
    ranks[shuffled[np.argsort(values[shuffled], kind="stable")]] = np.arange(len(values))
    return ranks


def _rank_sum(ranks: NDArray, others: int) -> float:
    """Mann and Whitney's chance of ranks at least this high."""
    count = len(ranks)
    losses = count * others - (int(ranks.sum()) - count * (count - 1) // 2)
    few, many = sorted((count, others))
    if few > _MOST_EXACT_ROWS or losses > min(_MOST_EXACT_SUMS, few * many / 2):
        deviation = math.sqrt(few * many * (few + many + 1) / 12)
        return float(ndtr((losses + 0.5 - few * many / 2) / deviation))
    # The coefficients of a Gaussian binomial count the orders with each number of losses. SciPy's
    # exact test takes quadratic time, which a tiny cluster in a long table cannot afford.
    ways = np.zeros(losses + 1)
    ways[0] = 1
    for step in range(1, few + 1):
        ways[many + step :] -= ways[: max(len(ways) - many - step, 0)].copy()
        for start in range(step):
            ways[start::step] = ways[start::step].cumsum()
    return float(ways.sum() / math.comb(few + many, few))
