"""``CPCA``: directions that vary in one data set and not in another."""

import copy
from collections.abc import Iterator
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted

from fcl_ext._sweep.covariances import check_scaling, contrast_groups
from fcl_ext._sweep.pencil import Pencil
from fcl_ext._sweep.ranks import Ranks
from fcl_ext._sweep.rows import Chunk, Table, work_type
from fcl_ext.contrast._alpha_selection import representatives, trace_ratio_alpha
from fcl_ext.contrast._base import ContrastiveTransformer
from fcl_ext.contrast._inputs import Source, checked_alphas, grid


class AlphaPath(NamedTuple):
    """The top k eigenpairs at each of q values of α."""

    alphas: NDArray  # [q]
    eigenvalues: NDArray  # [q, k], descending
    components: NDArray  # [q, k, d]


class CPCA(ContrastiveTransformer):
    """Contrastive PCA (Abid, Zhang, Bagaria and Zou, 2018).

    The components are the top eigenvectors of ``C_target - α C_background``.

    Args:
        n_components: Their number, k.
        alpha: A number, or ``"trace_ratio"`` for the α whose components have the greatest ratio
            of target to background variance (Fujiwara et al., 2022).
        scaling: ``"pooled"`` divides both sets by the target's standard deviations,
            ``"separate"`` gives each its own, and ``"none"`` only centres.

    Attributes:
        alpha_: The α in use; 0 without a background.
        components_: [k, d], orthonormal rows, each with its largest entry positive. A column that
            is constant in the target has loading 0.
        eigenvalues_: [k], descending.
        contributions_: [k, d], the components times the roots of the eigenvalues' magnitudes.
        mean_, scale_: [d], what ``transform`` subtracts and divides by.

    Example:
        >>> model = CPCA(n_components=2).fit(patients, background=controls)
        >>> views = [model.with_alpha(a).transform(patients) for a in model.representative_alphas()]
    """

    def __init__(
        self, n_components: int = 2, *, alpha: Any = "trace_ratio", scaling: str = "pooled"
    ) -> None:
        self.n_components = n_components
        self.alpha = alpha
        self.scaling = scaling

    def fit(
        self, X: Any, y: Any = None, *, background: Any = None, distributed: bool = False
    ) -> "CPCA":
        """Fits the target, [n, d], against a background, [m, d]. Without one, this is PCA.

        With ``distributed``, every rank of ``torch.distributed`` passes its share of both sets'
        rows and gets the fit to all of them.
        """
        ranks = Ranks.of(distributed)
        with ranks.failing_together():
            by_hand = _alpha_by_hand(self.alpha)
            check_scaling(self.scaling)
            sources = [Source(X, "X")]
            k, features = self.n_components, sources[0].features
            if not isinstance(k, Integral) or not 1 <= k <= features:
                raise ValueError(
                    f"n_components must be a whole number from 1 to n_features = {features}, "
                    f"but got {k!r}"
                )
            if background is not None:
                sources.append(Source(background, "background"))
                _check_same_columns(*sources)
        self._check_same_parameters(ranks)
        ranks.check_same(having_a_background=background is not None)
        columns, pencil = contrast_groups(_stacked(sources, ranks), self.scaling, int(k))

        self._check_columns(X, sources[0], reset=True)
        self.mean_ = columns.mean.astype(pencil.target.dtype)
        self.scale_ = columns.scale.astype(pencil.target.dtype)
        self._pencil: dict[str, Any] = pencil._asdict()
        self._has_background: bool = background is not None
        self._choose(by_hand, int(k))
        return self

    def with_alpha(self, alpha: Any) -> "CPCA":
        """A copy fitted at another ``alpha``, found without the data."""
        check_is_fitted(self)
        other = copy.copy(self).set_params(alpha=alpha)
        other._choose(_alpha_by_hand(alpha), len(self.components_))
        return other

    def path(self, alphas: Any = None) -> AlphaPath:
        """The components at each α. By default at 0, then 39 from 0.1 to 1000 in equal ratios."""
        check_is_fitted(self)
        alphas = grid(alphas, largest=1000)
        return AlphaPath(alphas, *Pencil(**self._pencil).sweep(alphas, len(self.components_)))

    def representative_alphas(self, count: int = 4, alphas: Any = None) -> NDArray:
        """Up to ``count`` values of α on the path that give different views, the least included."""
        if not isinstance(count, Integral) or count < 1:
            raise ValueError(f"count must be a whole number of at least 1, but got {count!r}")
        path = self.path(np.unique(grid(alphas, largest=1000)))
        return path.alphas[representatives(path.components, int(count))]

    def inverse_transform(self, X: Any) -> NDArray:
        """The rows, [n, d], in the components' span that have these projections, [n, k]."""
        check_is_fitted(self)
        if isinstance(X, torch.Tensor):
            X = X.detach().to("cpu", work_type(X.dtype))
        X = check_array(X, dtype=[np.float64, np.float32])
        if X.shape[1] != len(self.components_):
            raise ValueError(
                f"X has {X.shape[1]} columns, but CPCA has {len(self.components_)} components"
            )
        return X @ self.components_ * self.scale_ + self.mean_

    def _choose(self, by_hand: float | None, k: int) -> None:
        pencil = Pencil(**self._pencil)
        if not self._has_background:
            self.alpha_ = 0.0
        else:
            self.alpha_ = trace_ratio_alpha(pencil, k) if by_hand is None else by_hand
        values, components = pencil.sweep(np.array([self.alpha_]), k)
        self._set_components(values[0], components[0])


def _alpha_by_hand(alpha: Any) -> float | None:
    if isinstance(alpha, str) and alpha == "trace_ratio":
        return None
    values = checked_alphas(alpha, 'alpha, unless it is "trace_ratio",')
    if len(values) != 1:
        raise ValueError(f"alpha must be one number, but got {alpha!r}; path() takes several")
    return float(values[0])


def _check_same_columns(first: Source, second: Source) -> None:
    if first.features != second.features:
        raise ValueError(f"X has {first.features} columns, but background has {second.features}")
    if first.device != second.device:
        raise ValueError(f"X is on {first.device}, but background is on {second.device}")
    for column, (ours, theirs) in enumerate(zip(first.columns, second.columns, strict=False)):
        if ours != theirs:
            raise ValueError(
                f"column {column} is {ours!r} in X but {theirs!r} in background; "
                "they must have the same columns in the same order"
            )


def _stacked(sources: list[Source], ranks: Ranks) -> Table:
    count = sum(source.all_rows(2, ranks) for source in sources)
    dtype = work_type(*(source.dtype for source in sources))

    def chunks() -> Iterator[Chunk]:
        for group, source in enumerate(sources):
            for _, rows in source.read(dtype):
                yield Chunk(rows, torch.full((len(rows),), group, device="cpu"))

    return Table(chunks, count, sources[0].features, 2, dtype, sources[0].device, ranks)
