"""``CCPCA``: what sets each cluster apart from the rest."""

import copy
from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from fcl_ext._common.ranks import Ranks
from fcl_ext._sweep.clusters import ClusterSweep, check_gamma, sweep_clusters, toward_clusters
from fcl_ext._sweep.columns import check_scaling
from fcl_ext._sweep.few_features import with_few_features
from fcl_ext._sweep.row_pencil import AnyPencil
from fcl_ext.contrast._base import ContrastiveTransformer
from fcl_ext.contrast._inputs import Source, checked_alphas, grid, labelled
from fcl_ext.contrast._labels import Labels, labels_for
from fcl_ext.contrast._memory import require_room


class CCPCA(ContrastiveTransformer):
    """Contrasts every cluster with the rest (Fujiwara, Kwon and Ma, 2020).

    A cluster's component is the top eigenvector of ``C_all - α C_rest``. Below, there are c
    clusters, q values of α and d features.

    Args:
        alpha: ``"auto"`` takes, for each cluster, the first α of the grid at which its histogram
            overlaps the rest's least. Or one number, or one for each cluster.
        alphas: The grid. By default 0, then 39 values from 0.1 to 10 in equal ratios.
        gamma: An α is eligible if it keeps this share of the cluster's variance at the first α.
        scaling: ``"pooled"`` divides all rows by the whole table's standard deviations,
            ``"separate"`` gives the rest its own, and ``"none"`` only centres.
        align_signs: Flips components so that similar ones point the same way. Otherwise each
            points toward its cluster.
        max_features: At most this many features in each component. α is chosen, and the path is
            found, with all of them.

    Attributes:
        classes_, class_counts_: [c], the sorted labels without -1, and the clusters' sizes.
        alphas_, eigenvalues_: [c].
        components_: [c, d], unit rows. A constant column has loading 0.
        contributions_: [c, d], the components times the roots of the eigenvalues' magnitudes.
        signs_: [c], -1 where ``align_signs`` flipped a cluster's components, else 1.
        mean_, scale_: [d], what ``transform`` subtracts and divides by.
        path_alphas_: [q], the grid.
        path_components_: [c, q, d].
        path_eigenvalues_, path_overlap_, path_variance_: [c, q].
        best_index_: [c], where on the path ``"auto"`` lies.
        at_grid_end_: [c], whether the chosen α ends the grid, so that a better one may lie beyond.

    Example:
        >>> X, y = sklearn.datasets.load_wine(return_X_y=True)
        >>> CCPCA().fit(X, y).alphas_.round(2)
        array([6.95, 1.62, 4.83])
    """

    def __init__(
        self,
        alpha: Any = "auto",
        *,
        alphas: Any = None,
        gamma: float = 0.5,
        scaling: str = "pooled",
        align_signs: bool = False,
        max_features: int | None = None,
    ) -> None:
        self.alpha = alpha
        self.alphas = alphas
        self.gamma = gamma
        self.scaling = scaling
        self.align_signs = align_signs
        self.max_features = max_features

    def fit(
        self,
        X: Any,
        y: Any,
        *,
        distributed: bool = False,
        progress: Callable[[float], object] | None = None,
    ) -> "CCPCA":
        """Fits rows, [n, d], with labels, [n]. Label -1 is noise: in every rest, and no cluster.

        ``X`` may be an array, a data frame, a tensor, a sparse matrix or an AnnData, for which
        ``y`` may name a column of ``obs``.

        With ``distributed``, every rank of ``torch.distributed`` passes its share of the rows and
        gets the fit to all of them. ``progress`` is called with the share of the steps done.
        """
        ranks = Ranks.of(distributed)
        with ranks.failing_together():
            alphas = grid(self.alphas, largest=10)
            self._check_parameters()
            source = Source(X, "X")
            labels = Labels(labels_for(X, y), source.rows)
        self._check_same_parameters(ranks)
        source.all_rows(3, ranks)  # Too few rows would otherwise be blamed on the labels.
        classes = labels.find_classes(ranks)
        given = _given_alphas(self.alpha, len(classes))
        table = labelled(source, labels.groups, len(classes), ranks, self.scaling)
        require_room(table, self.scaling, len(alphas))
        found = sweep_clusters(table, alphas, float(self.gamma), self.scaling, progress)

        fitted = copy.copy(self)  # An interrupted fit must leave the earlier one whole.
        fitted._check_columns(X, source, reset=True)
        fitted._keep(found, classes, alphas)
        fitted._choose(given, lambda: found.pencils)
        fitted._leave_other_ranks(ranks)
        self.__dict__ = fitted.__dict__
        return self

    def with_alpha(self, alpha: Any) -> "CCPCA":
        """A copy fitted at another ``alpha``, without another call of ``fit``."""
        check_is_fitted(self)
        other = copy.copy(self).set_params(alpha=alpha)
        given = _given_alphas(alpha, len(self.classes_))
        other._choose(given, lambda: self._pencils_for("with_alpha"))
        return other

    @property
    def at_grid_end_(self) -> NDArray:
        check_is_fitted(self)
        least, greatest = self.path_alphas_.min(), self.path_alphas_.max()
        at_end = (self.alphas_ == greatest) | ((self.alphas_ == least) & (least > 0))
        return at_end & (isinstance(self.alpha, str) and least < greatest)

    def _check_parameters(self) -> None:
        if not isinstance(self.gamma, Real):
            raise ValueError(f"gamma must be a number, but got {self.gamma!r}")
        if not isinstance(self.align_signs, bool | np.bool_):
            raise ValueError(f"align_signs must be True or False, but got {self.align_signs!r}")
        check_gamma(float(self.gamma))
        check_scaling(self.scaling)
        self._check_max_features()

    def _keep(self, found: ClusterSweep, classes: NDArray, alphas: NDArray) -> None:
        self.classes_, self.class_counts_ = classes, found.counts
        self.mean_ = found.columns.mean.astype(found.values.dtype)
        self.scale_ = found.columns.scale.astype(found.values.dtype)
        self.path_alphas_, self.best_index_ = alphas, found.best
        self.path_eigenvalues_, self.path_components_ = found.values, found.components
        self.path_overlap_, self.path_variance_ = found.overlap, found.variance
        self.signs_ = np.ones(len(found.counts), np.int8)
        self._offsets, self._pencils = found.offsets, found.pencils

    def _choose(self, given: NDArray | None, pencils: Callable[[], list[AnyPencil]]) -> None:
        """Assigns new arrays throughout, since a copy shares the old ones."""
        path = self.path_components_ * self.signs_[:, None, None]
        if given is None:
            chosen = np.arange(len(path)), self.best_index_
            values, components = self.path_eigenvalues_[chosen], path[chosen]
        else:
            found = toward_clusters(pencils(), self._offsets, given[:, None])
            values, components = (each[:, 0] for each in found)
        self.alphas_ = self.path_alphas_[self.best_index_] if given is None else given
        if self.max_features:
            values, components = thinned(
                pencils(), self._offsets, self.alphas_, values, components, self.max_features
            )
        self.signs_ = _aligning_signs(components) if self.align_signs else np.abs(self.signs_)
        self.path_components_ = path * self.signs_[:, None, None] + 0
        self._set_components(values, components * self.signs_[:, None] + 0)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def thinned(
    pencils: Sequence[AnyPencil],
    offsets: NDArray,
    alphas: NDArray,
    values: NDArray,
    components: NDArray,
    most: int,
) -> tuple[NDArray, NDArray]:
    """Each cluster's eigenvalue and component with at most this many features."""
    pairs = [
        with_few_features(pencil, value[None], component[None], most, alpha)
        for pencil, alpha, value, component in zip(pencils, alphas, values, components, strict=True)
    ]
    values, components = map(np.concatenate, zip(*pairs, strict=True))
    components[np.einsum("cd,cd->c", components, offsets) < 0] *= -1
    return values, components + 0


def _given_alphas(alpha: Any, clusters: int) -> NDArray | None:
    if isinstance(alpha, str) and alpha == "auto":
        return None
    values = checked_alphas(alpha, 'alpha, unless it is "auto",')
    if len(values) not in (1, clusters):
        raise ValueError(f"alpha has {len(values)} values, but y has {clusters} clusters")
    return np.resize(values, clusters)


def _aligning_signs(components: NDArray) -> NDArray:
    """Flips the component most opposed to the others until none is opposed."""
    cosines = np.einsum("id,jd->ij", components, components, dtype=np.float64)
    np.fill_diagonal(cosines, 0)
    signs = np.ones(len(components), np.int8)
    # Every flip raises the sum of all cosines by more than rounding could, so this ends.
    while (agreement := signs * (cosines * signs).sum(axis=1)).min() < -1e-9:
        signs[agreement.argmin()] *= -1
    return signs
