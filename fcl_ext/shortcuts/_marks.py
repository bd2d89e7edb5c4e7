"""Finds marks that many images share, such as a logo, a caption or a frame, and blanks them.

A photograph bends up as often as down at any one pixel. A mark bends it the same way every time,
however faint it is (after Dekel et al., CVPR 2017).
"""

import math
from collections.abc import Iterable

import torch
from torch import Tensor

from fcl_ext._pixels.edges import LEAST_SIDE, differences, grown, pooled, reduced, region_of
from fcl_ext.shortcuts._filter import Filter, check_batch, check_floating

# A share of the values' range. Smaller differences are rounding.
_FLAT = 1e-3
# Where the subject keeps its place, as a digit does, its own edges are this many times as steady
# as its median slope.
_SUBJECT_FACTOR = 4.0
_DEVIATIONS = 5.0
_LEAST_SHARE = 0.06
_MOST_BLANKED = 0.5


def signs(values: Tensor, span: float = 1.0) -> Tensor:
    return (values > _FLAT * span).char() - (values < -_FLAT * span).char()


def subject_steadiness(slope_sums: Tensor, sloping: Tensor, images: int) -> float:
    """How steady a bend the subject may explain, from each place's sum and count of signs."""
    varying = sloping > 0.3 * images
    if not varying.any():
        return 0.0
    # 0.455 is the median square of a standard normal number.
    excess = (slope_sums[varying] / images).square().median().item() - 0.455 / images
    return _SUBJECT_FACTOR * math.sqrt(max(excess, 0))


class MarkFilter(Filter):
    """Blanks the places where a tenth of the photographs or more share a logo, text or frame.

    It needs no labels. Every image is blanked there, so neither a mark nor its absence shows.
    Apply it before cropping moves the marks, and for inference too. Images may have another size.

    Attributes:
        region: ``[height, width]``, true where it blanks. Empty if there is no mark.
        fill: ``[channels, 1, 1]``, the mean colour, which it puts there.

    Example:
        >>> blank = MarkFilter().fit(images.split(256))
        >>> views = augment(blank(images))
    """

    region: Tensor
    fill: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("region", torch.empty(0, dtype=torch.bool))
        self.register_buffer("fill", torch.empty(0))

    @torch.no_grad()
    def fit(self, batches: Iterable[Tensor]) -> "MarkFilter":
        """Takes batches of one size, not augmented. A mark on a tenth takes 3,000 images."""
        count = 0
        sums: list[Tensor] = []
        for images in batches:
            check_batch(images, "MarkFilter", dims=(4,))
            if min(images.shape[2:]) < LEAST_SIDE:
                return self
            images, span = reduced(images.float()), (images.max() - images.min()).item()
            slopes, bends = (signs(differences(images, order), span) for order in (1, 2))
            own = [slopes.sum(0), slopes.abs().sum(0), bends.sum(0), images.sum(0)]
            if sums and own[0].shape != sums[0].shape:
                raise ValueError("MarkFilter is fitted on batches of one size and channels")
            count += len(images)
            sums = [total + more for total, more in zip(sums, own, strict=True)] if sums else own
        if count < 2:
            raise ValueError(f"MarkFilter is fitted on 2 images or more, but got {count}")
        slope_sums, sloping, bend_sums, pixel_sums = (total.cpu() for total in sums)
        least = max(_DEVIATIONS / math.sqrt(count), _LEAST_SHARE)
        least = max(least, subject_steadiness(slope_sums, sloping, count))
        # Resizing bends the outermost pixels too, in a fifth of CIFAR's images.
        bend_sums[:, [1, -2]] //= 3
        bend_sums[:, :, [1, -2]] //= 3
        region = region_of(bend_sums.abs() > least * count)
        # A margin, for the faint rim of a mark and the ends of its thin strokes.
        region = grown(region[None].float(), max(min(region.shape) // 32, 1))[0] > 0
        if not 0 < region.float().mean() <= _MOST_BLANKED:
            region = region.new_empty(0)
        self._keep(images.device, region=region, fill=pixel_sums.mean((1, 2), keepdim=True) / count)
        return self

    def forward(self, images: Tensor) -> Tensor:
        """Takes ``[..., channels, height, width]``. Channels past the fitted ones stay."""
        if not len(self.region):
            return images
        check_floating(images, "MarkFilter")
        region = pooled(self.region[None].float(), images.shape[-2:]).to(images.device) > 0
        blanked, own = images.clone(), images[..., : len(self.fill), :, :]
        blanked[..., : len(self.fill), :, :] = torch.where(region, self.fill.to(images), own)
        return blanked
