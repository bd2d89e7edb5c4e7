"""Measures how far rows are from independent, on a sample of the table."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import fdtrc

from fcl_ext.contrast._inputs import joint_moments, read_part
from fcl_ext.contrast._sweep.rows import Rows

_MOST_PAIRS, _MOST_COLUMNS = 4000, 200
_LEVEL = 1e-3
_RUNS, _LEAST_RUN, _MOST_HALVINGS = 6, 3, 4
_Model = tuple[NDArray, int]  # Its residuals, and its number of terms.


class Order(NamedTuple):
    correlation: float  # of neighbouring rows; 0 if it could be chance
    drifts: bool  # whether runs of rows differ beyond chance


class Sketch:
    """Pairs of neighbouring rows, in the most variable columns. They are read when first needed."""

    def __init__(self, sets: list[Rows], arms: NDArray) -> None:
        self._sets = sets
        pairs = np.random.default_rng(0).permutation(-(-len(arms) // 2))[:_MOST_PAIRS]
        by_arm = np.argsort(arms, kind="stable")
        self._places = np.flatnonzero(np.isin(np.arange(len(arms)) // 2, pairs))
        self._rows = by_arm[self._places]
        self._arms = arms[self._rows]

    def differ(self, groups: NDArray, *, in_response: bool = False) -> bool:
        """Whether these groups' means differ beyond chance within the arms.

        ``in_response`` asks only whether the arms' differences vary from group to group.
        """
        groups = _numbered(groups[self._rows])
        additive = _without_both(self._values, groups, self._arms)
        if in_response:
            return _explains(additive, _without(self._values, _cells(groups, self._arms)))
        return _explains(_without(self._values, self._arms), additive)

    def in_order(self, strata: NDArray | None) -> Order:
        """How rows of one stratum resemble those near them.

        The two largest arms must both show it, since one sorted arm is no sign of replicates.
        """
        correlations, drifts = [], []
        for arm in np.argsort(-np.bincount(self._arms), kind="stable")[:2]:
            own = self._arms == arm
            groups = np.zeros(own.sum(), int) if strata is None else strata[self._rows[own]]
            values = _standardised(_centred(self._values[own], _numbered(groups)))
            are_next = np.diff(self._places[own]) == 1
            if not values.size or are_next.sum() < _RUNS or _is_sorted(self._values[own]):
                return Order(0.0, False)
            correlation = (values[1:] * values[:-1])[are_next].mean()
            error = (are_next.sum() * _effective_columns(values)) ** -0.5
            correlations.append(correlation * (correlation > 3 * error))
            runs = np.arange(len(values)) * _RUNS // len(values)
            drifts.append(_explains((values, 1), _without(values, runs)))
        return Order(float(min(correlations)), all(drifts))

    def arms_outweigh_runs(self) -> bool:
        """Whether the arms differ by more than chance among runs of rows, taken as the units."""
        return self._outweigh_own_runs() or self._outweigh_shared_runs()

    def _outweigh_own_runs(self) -> bool:
        runs = np.zeros(len(self._arms), int)
        for arm in np.unique(self._arms):
            runs[self._arms == arm] = _distinct_runs(self._values[self._arms == arm])
        means, _, arms = self._cell_means(runs)
        return _explains(_without(means, 0 * arms), _without(means, arms), level=0.05)

    def _outweigh_shared_runs(self) -> bool:
        """Arms that are mixed along the table drift together, and are compared run by run."""
        runs, order = np.zeros(len(self._arms), int), np.argsort(self._rows)
        runs[order] = _distinct_runs(_centred(self._values, self._arms)[order])
        means, runs, arms = self._cell_means(runs)
        is_mixed = len(means) == len(np.unique(runs)) * len(np.unique(arms))
        additive = _without_both(means, runs, arms)
        return is_mixed and _explains(_without(means, runs), additive, level=0.05)

    def _cell_means(self, runs: NDArray) -> tuple[NDArray, NDArray, NDArray]:
        """The mean of each arm in each run, with its run and its arm."""
        cells = _cells(runs, self._arms)
        firsts = np.unique(cells, return_index=True)[1]
        return _means(self._values, cells), runs[firsts], self._arms[firsts]

    def copied_share(self) -> float:
        """Of the rows that repeat another, where the values are too varied to do so by chance."""
        distinct = np.unique(self._values, axis=0)
        are_varied = [len(np.unique(column)) > 0.9 * len(distinct) for column in distinct.T]
        is_telling = len(distinct) > 3 and sum(are_varied) >= 3
        return (1 - len(distinct) / len(self._values)) * is_telling

    @cached_property
    def _values(self) -> NDArray:
        variance = joint_moments(self._sets).variance
        columns = np.sort(np.argsort(-variance, kind="stable")[:_MOST_COLUMNS])
        values = read_part(self._sets, self._rows, columns)
        deviations = _centred(values, self._arms).std(axis=0) if len(values) else np.zeros(0)
        varies = deviations > 1e-9 * values.std(axis=0)
        return (values - values.mean(axis=0))[:, varies] / deviations[varies]


def _explains(simple: _Model, full: _Model, level: float = _LEVEL) -> bool:
    """An F-test of all columns together."""
    more, less = ((residuals**2).sum() for residuals, _ in (simple, full))
    added, left = full[1] - simple[1], len(full[0]) - full[1]
    if min(added, left) < 1 or more <= less:
        return False
    ratio, width = (more - less) / added / max(less / left, 1e-300), _effective_columns(full[0])
    return bool(fdtrc(added * width, left * width, ratio) < level)


def _without(values: NDArray, groups: NDArray) -> _Model:
    groups = _numbered(groups)
    return _centred(values, groups), groups.max(initial=-1) + 1


def _without_both(values: NDArray, groups: NDArray, arms: NDArray) -> _Model:
    groups, arms = _numbered(groups), _numbered(arms)
    for _ in range(10):
        values = _centred(_centred(values, arms), groups)
    # Groups that are nested in the arms leave no interaction.
    return values, min(groups.max() + arms.max(), _cells(groups, arms).max()) + 1


def _distinct_runs(values: NDArray, halvings: int = _MOST_HALVINGS) -> NDArray:
    """Each row's run. Binary segmentation cuts where that explains most, while beyond chance."""
    before = np.arange(_LEAST_RUN, len(values) - _LEAST_RUN + 1)
    runs = np.zeros(len(values), int)
    if not (halvings and len(before)):
        return runs
    centred = values - values.mean(axis=0)
    gains = (centred.cumsum(axis=0)[before - 1] ** 2).sum(axis=1) / (before * before[::-1])
    cut = before[gains.argmax()]
    if not _explains((centred, 1), _without(values, np.arange(len(values)) >= cut)):
        return runs
    first, second = (_distinct_runs(half, halvings - 1) for half in np.split(values, [cut]))
    return np.r_[first, first[-1] + 1 + second]


def _numbered(codes: NDArray) -> NDArray:
    return np.unique(codes, return_inverse=True)[1]


def _cells(groups: NDArray, arms: NDArray) -> NDArray:
    return _numbered(groups * (arms.max() + 1) + arms)


def _means(values: NDArray, groups: NDArray) -> NDArray:
    sums = np.zeros((groups.max(initial=-1) + 1, values.shape[1]))
    np.add.at(sums, groups, values)
    return sums / np.bincount(groups).clip(1)[:, None]


def _centred(values: NDArray, groups: NDArray) -> NDArray:
    return values - _means(values, groups)[groups]


def _standardised(centred: NDArray) -> NDArray:
    deviations = centred.std(axis=0) if len(centred) else np.zeros(centred.shape[1])
    return centred[:, deviations > 1e-9] / deviations[deviations > 1e-9]


def _effective_columns(centred: NDArray) -> float:
    """How many independent columns would vary together as much (Box, 1954)."""
    scatter = centred.T @ centred
    return max(1.0, float(np.trace(scatter) ** 2 / max((scatter**2).sum(), 1e-300)))


def _is_sorted(values: NDArray) -> bool:
    """By a measurement, which makes independent rows resemble their neighbours."""
    steps = np.diff(values, axis=0)
    is_monotonic = (steps >= 0).all(axis=0) | (steps <= 0).all(axis=0)
    return bool((is_monotonic & ((steps != 0).mean(axis=0) > 0.5)).any())
