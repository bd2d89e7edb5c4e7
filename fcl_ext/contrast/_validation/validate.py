"""``validate``: whether a contrast holds on rows that it was not fitted to."""

from collections.abc import Callable
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.utils import check_scalar

from fcl_ext._common.rank_tests import holm
from fcl_ext.contrast._ccpca import CCPCA
from fcl_ext.contrast._cpca import CPCA
from fcl_ext.contrast._resampling import Fold
from fcl_ext.contrast._validation.background_trials import BackgroundTrials
from fcl_ext.contrast._validation.cluster_trials import ClusterTrials

LEVEL = 0.05
RESAMPLES = 10


@dataclass(frozen=True)
class Validation:
    """The evidence for each of m clusters or components, with d features.

    Attributes:
        p_values: [m], not corrected for their number. 1 where no test could be made.
        holds: [m], whether the p-value is below 0.05 after Holm's correction.
        too_small: [m], whether there are so few rows that not even a clean separation would hold.
        overlap: [m], for clusters: the share of held-out rows that overlap the rest's. NaN where
            no rows could be held out.
        variance_ratio: [m], for components: the held-out target's variance over the background's.
        stability: [m, d], the share of ten random halves of the rows in which a feature is among
            the ``strongest``.
        strongest: How many features count as strongest: ten, or a third of a narrower table.
    """

    p_values: NDArray
    holds: NDArray
    too_small: NDArray
    overlap: NDArray | None
    variance_ratio: NDArray | None
    stability: NDArray = field(repr=False)
    strongest: int
    _folds: list[Fold] = field(repr=False)


def validate(
    model: CPCA | CCPCA, X: Any, y: Any = None, *, background: Any = None, seed: int = 0
) -> Validation:
    """Fits ``model`` to half the rows, the choice of α included, and tests it on the other half.

    Both halves take their turn, and four more splits must agree. The p-values assume independent
    rows, and labels that were not derived from these rows' features, as a clustering's are.

    Args:
        model: A ``CPCA`` or ``CCPCA``, fitted or not. Only its parameters are used.
        X, y, background: As for the model's ``fit``.
        seed: Decides the halves.

    Example:
        >>> X, y = sklearn.datasets.load_wine(return_X_y=True)
        >>> validate(CCPCA(), X, y).holds
        array([ True,  True,  True])
    """
    if not isinstance(model, CPCA | CCPCA):
        raise TypeError(f"model must be a CPCA or a CCPCA, but got {type(model).__name__}")
    check_scalar(seed, "seed", Integral, min_val=0)
    if isinstance(model, CCPCA):
        if background is not None:
            raise ValueError("CCPCA takes labels, and no background")
        return validate_fitted(clone(model).fit(X, y), X, y, None, seed)
    if background is None and model.background_label is None:
        raise ValueError("validating a CPCA needs a background, or its background_label and y")
    return validate_fitted(clone(model).fit(X, y, background=background), X, y, background, seed)


def validate_fitted(
    model: CPCA | CCPCA,
    X: Any,
    y: Any,
    background: Any,
    seed: int,
    progress: Callable[[float], object] = lambda share: None,
) -> Validation:
    """``validate``, for a model that was just fitted to these very rows."""
    trials = (
        ClusterTrials(model, X, y)
        if isinstance(model, CCPCA)
        else BackgroundTrials(model, X, y, background)
    )
    count, features = model.components_.shape
    rng, strongest = np.random.default_rng(seed), min(10, -(-features // 3))
    folds: list[Fold] = []
    tests: list[tuple[NDArray, NDArray]] = []
    stability = np.zeros((count, features))
    for resample in range(RESAMPLES if trials.can_split else 0):
        if resample % 2 == 0:
            half = trials.half(rng)
        # Each half is followed by the other, so that every row counts equally.
        fitted = half == (resample % 2 == 0)
        # Only the first two halves choose α again, which makes their tests exact.
        fold = (trials.test if resample < 2 else trials.repeat)(fitted, rng)
        if resample < 2:
            folds.append(fold)
        tests.append((fold.p_values, fold.least_p_values))
        stability += _among_strongest(fold.repeated, strongest)
        progress((resample + 1) / RESAMPLES)

    p_values, least = _combined(np.array(tests)) if tests else np.ones((2, count))
    holds = holm(p_values) < LEVEL
    with np.errstate(divide="ignore", invalid="ignore"):
        separation = np.divide(*sum((fold.fraction for fold in folds), np.zeros((2, count))))
    return Validation(
        p_values=p_values,
        holds=holds,
        too_small=~holds & (least * (count - holds.sum()) >= LEVEL),
        overlap=separation if isinstance(model, CCPCA) else None,
        variance_ratio=None if isinstance(model, CCPCA) else separation,
        stability=stability / RESAMPLES,
        strongest=strongest,
        _folds=folds,
    )


def _combined(p_values: NDArray) -> NDArray:
    """One p-value from those of all halves, which run along the first axis.

    The two exact tests share their rows, so it takes Bonferroni's bound to make one valid p-value.
    Raised to the geometric mean of all, it stays valid and also doubts what one lucky split shows.
    """
    with np.errstate(divide="ignore"):
        typical = np.exp(np.log(p_values).mean(axis=0))
    return np.maximum(2 * p_values[:2].min(axis=0), typical).clip(max=1)


def _among_strongest(components: NDArray, count: int) -> NDArray:
    top = np.argsort(-np.abs(components), axis=1, kind="stable")[:, :count]
    chosen = np.zeros(components.shape, bool)
    np.put_along_axis(chosen, top, True, axis=1)
    return chosen & (components != 0)


# Pickles name a class by its module, so they must see the one that will never move.
Validation.__module__ = "fcl_ext.contrast"
