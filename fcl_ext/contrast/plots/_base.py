"""What the plots of both estimators share."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fcl_ext._common.figures import Figure, styled
from fcl_ext.contrast._inputs import check_image_shape
from fcl_ext.contrast._validation.validate import Validation
from fcl_ext.contrast.plots import _heatmap, _samples


class ContributionPlots:
    _names: list[str]  # of the clusters or components

    def __init__(
        self,
        model: Any,
        rows: int,
        features: Sequence[str] | None,
        image_shape: Sequence[int] | None,
        validation: Validation | None,
    ) -> None:
        self._model = model
        self._features = _samples.feature_names(model, features)
        self._image_shape = check_image_shape(image_shape, len(self._features))
        self._folds = validation._folds if validation else []
        self._unproven = ~validation.holds if validation else np.zeros(len(model.components_), bool)
        self._heatmap_groups: dict[int, list[np.ndarray]] = {}
        if validation and (
            validation.stability.shape != model.components_.shape
            or any(len(fold.fitted) != rows for fold in self._folds)
        ):
            raise ValueError("validation must come from validate() on this model and these rows")

    @styled
    def heatmap(self, *, max_rows: int = _heatmap.MAX_ROWS) -> Figure:
        """Contributions in optimal leaf order; beyond `max_rows`, alike features share a row."""
        contributions, groups = self._model.contributions_, self._groups_of_features(max_rows)
        return _heatmap.heatmap(contributions, groups, self._features, self._names, self._unproven)

    def heatmap_rows(self, *, max_rows: int = _heatmap.MAX_ROWS) -> list[list[str]]:
        """The features in each row of the heatmap, from the top down, with the strongest first."""
        groups = self._groups_of_features(max_rows)
        return [[self._features[at] for at in group] for group in groups]

    def _groups_of_features(self, most: int) -> list[np.ndarray]:
        if most not in self._heatmap_groups:
            self._heatmap_groups[most] = _heatmap.ordered_groups(self._model.contributions_, most)
        return self._heatmap_groups[most]
