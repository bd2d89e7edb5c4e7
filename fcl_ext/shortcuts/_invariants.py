"""Erases what augmentation never moves."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from fcl_ext._common.precision import full_precision
from fcl_ext._pixels.frequencies import (
    MOST_WAVES,
    add_frequencies,
    affordable_waves,
    low_frequencies,
)
from fcl_ext._pixels.ratios import SHORTCUT_RATIO, fisher_directions
from fcl_ext.shortcuts._filter import Filter, check_batch, check_floating


class InvariantFilter(Filter):
    """Erases the mixtures of channel means and low frequencies that augmentation never moves.

    Such a statistic tells every image from the others at no cost, so a contrastive loss learns it
    and little else. The filter sets it to zero, which is also a convolution's padding, and changes
    nothing besides. Put it in front of the network, for training and for inference.

    Args:
        ratio: A direction goes if its variance between images is so many times that within one.

    Attributes:
        ratios: That ratio for each erased direction.
        directions: ``[erased, channels, waves, waves]``, orthonormal cosine coefficients.

    Example:
        >>> erase = InvariantFilter().fit((augment(x), augment(x)) for x in images.split(256))
        >>> model = nn.Sequential(erase, backbone)
    """

    ratios: Tensor
    directions: Tensor

    def __init__(self, ratio: float = SHORTCUT_RATIO) -> None:
        super().__init__()
        if not ratio > 1:
            raise ValueError(f"ratio must be above 1, which noise reaches, but got {ratio}")
        self._least_ratio = ratio
        for name in ("ratios", "directions"):
            self.register_buffer(name, torch.empty(0))

    @torch.no_grad()
    def fit(self, pairs: Iterable[Sequence[Tensor]]) -> "InvariantFilter":
        """Takes batches of images or vectors, each as its two views. 2,000 images are plenty."""
        measured = [self._measured(views) for views in pairs]
        first, second = (self._joined([pair[view] for pair in measured]) for view in (0, 1))
        waves = affordable_waves(first.shape[1:], len(first))
        first, second = first[..., :waves, :waves], second[..., :waves, :waves]
        ratios, directions = fisher_directions(first, second)
        found = ratios >= self._least_ratio
        # Regressing the directions out instead would copy a faint trace of them into other pixels.
        axes = torch.linalg.qr(directions[found].flatten(1).T).Q.T
        directions = axes.unflatten(1, first.shape[1:])
        self._keep(measured[0][0].device, ratios=ratios[found], directions=directions)
        return self

    def _measured(self, views: Sequence[Tensor]) -> list[Tensor]:
        if len(views) != 2:
            raise ValueError(f"each batch must be a pair of views, but got {len(views)} parts")
        for view in views:
            check_batch(view, "InvariantFilter", dims=(2, 4))
        if views[0].shape != views[1].shape:
            shapes = " and ".join(str(list(view.shape)) for view in views)
            raise ValueError(f"the two views must have one shape, but got {shapes}")
        waves = min(MOST_WAVES, *(views[0].shape[2:] or [1]))
        return [low_frequencies(view.float(), waves) for view in views]

    def coordinates(self, inputs: Tensor) -> Tensor:
        """What the filter erases, ``[n, erased]``. Join it to the features to lose nothing."""
        if not len(self.ratios):
            return inputs.new_empty(inputs.shape[0], 0)
        check_floating(inputs, "InvariantFilter")
        if inputs.dim() not in (2, 4) or inputs.shape[1] != self.directions.shape[1]:
            raise ValueError(
                f"this InvariantFilter was fitted on {self.directions.shape[1]} channels, "
                f"but got inputs of shape {list(inputs.shape)}"
            )
        with full_precision(inputs.device):
            statistics = low_frequencies(inputs.to(self.ratios.dtype), self.directions.shape[-1])
            return statistics.flatten(1) @ self.directions.to(inputs.device).flatten(1).T

    def forward(self, inputs: Tensor) -> Tensor:
        if not len(self.ratios):
            return inputs
        with full_precision(inputs.device):
            amounts = torch.tensordot(
                -self.coordinates(inputs), self.directions.to(inputs.device), 1
            )
            return add_frequencies(inputs.to(amounts.dtype), amounts).to(inputs.dtype)
