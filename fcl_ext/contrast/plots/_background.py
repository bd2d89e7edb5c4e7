"""Plots of a fitted CPCA."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.lines import Line2D
from sklearn.utils.validation import check_is_fitted

from fcl_ext._figures import ACCENT, INK, Figure, category_colour, shorten, styled
from fcl_ext.contrast.plots import _heatmap, _marks, _rows


class BackgroundPlots:
    """Plots of what varies in a target but not in its background.

    Args:
        model: A fitted :class:`fcl_ext.CPCA`.
        X, background: The rows that it was fitted on.
        labels: One for each row of `X`, to colour its points by.
        features: The columns' names, if the model has none.
        image_shape: The shape of one row, for images.
    """

    def __init__(
        self,
        model: Any,
        X: Any,
        background: Any,
        *,
        labels: Any = None,
        features: Sequence[str] | None = None,
        image_shape: Sequence[int] | None = None,
    ) -> None:
        check_is_fitted(model)
        self._model = model
        target, other = _rows.as_rows(X, model, "X"), _rows.as_rows(background, model, "background")
        rows = _rows.sample(np.arange(len(target)))
        self._target = target[rows]
        self._background = other[_rows.sample(np.arange(len(other)))]
        self._features = _rows.feature_names(model, features)
        self._image_shape = _rows.check_image_shape(image_shape, len(self._features))
        self._components = [f"cPC {index + 1}" for index in range(len(model.components_))]
        labels = np.full(len(target), "target") if labels is None else _rows.as_array(labels)
        if labels.shape != (len(target),):
            raise ValueError(f"labels must be [{len(target)}], got {list(labels.shape)}")
        self._groups, self._codes = np.unique(labels[rows].astype(str), return_inverse=True)

    @styled
    def heatmap(self, *, max_rows: int = _heatmap.MAX_ROWS) -> Figure:
        """Contributions in optimal leaf order; beyond `max_rows`, alike features share a row."""
        contributions = self._model.contributions_
        return _heatmap.heatmap(contributions, self._features, self._components, max_rows)

    @styled
    def pictures(self) -> Figure:
        """Each component's contributions as an image."""
        return _heatmap.pictures(self._model.contributions_, self._components, self._image_shape)

    @styled
    def top_features(self, component: int = 0, *, count: int = 3) -> Figure:
        """The target's (orange) and background's (grey) values of a component's top features."""
        weights = self._model.contributions_[component]
        return _marks.top_features(weights, self._features, self._target, self._background, count)

    @styled
    def projections(self, alphas: Sequence[float] | None = None) -> Figure:
        """The rows on the first two components, at the model's α and at representative others."""
        model = self._model
        others = model.representative_alphas(5) if alphas is None else alphas
        shown = sorted({float(model.alpha_), *map(float, others)})
        across = len(shown) if len(shown) < 4 else 2 if len(shown) == 4 else 3
        down = math.ceil(len(shown) / across)
        figure = Figure((min(10.4, 4.6 * across), 3.1 * down + 0.4), layout="constrained")
        target, background = self._standardised()
        codes = np.r_[self._codes, np.full(len(background), -1)]
        for panel, alpha in enumerate(shown, 1):
            chosen = alpha == float(model.alpha_)
            components = (model if chosen else model.with_alpha(alpha)).components_[:2]
            points = np.vstack([target @ components.T, background @ components.T])
            axes = figure.add_subplot(down, across, panel)
            axes.set_xlabel("cPC 1")
            if len(components) == 1:  # a strip, jittered so that its points can be told apart
                points = np.c_[points, codes + np.random.default_rng(0).random(len(codes)) * 0.7]
            else:
                axes.set_ylabel("cPC 2")
            _marks.draw_points(axes, points, codes)
            title = _marks.alpha_label(alpha) + " (PCA)" * (alpha == 0) + ", chosen" * chosen
            axes.set_title(
                title, color=ACCENT if chosen else INK, weight="bold" if chosen else None
            )
        self._add_legend(figure)
        return figure

    def _standardised(self) -> tuple[np.ndarray, np.ndarray]:
        """Each set centred on its own mean, as the covariances are."""
        model = self._model
        background = self._background - self._background.mean(axis=0, dtype=float)
        scale = model.scale_
        if model.scaling == "separate":
            scale = np.where(
                self._background.min(0) < self._background.max(0), background.std(0), 1
            )
        return (self._target - model.mean_) / model.scale_, background / scale

    def _add_legend(self, figure: Figure) -> None:
        entries = [(name, category_colour(code)) for code, name in enumerate(self._groups[:18])]
        entries.append(("background", "#cbd1d9"))
        dots = [Line2D([], [], marker="o", ls="", color=colour) for _, colour in entries]
        legend = figure.legend(dots, [""] * len(dots), loc="outside upper left", ncols=5)
        for text, (name, _) in zip(legend.get_texts(), entries, strict=True):
            text.set_text(shorten(name, 20))  # passed above, one that starts with _ would vanish
