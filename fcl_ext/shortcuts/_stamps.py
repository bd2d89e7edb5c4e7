"""Erases overlays that sit at fixed places, found by contrastive PCA."""

import math
from collections.abc import Iterable

import torch
from torch import Tensor

from fcl_ext._common.precision import full_precision
from fcl_ext._pixels.frequencies import cosines, low_frequencies
from fcl_ext.shortcuts._filter import Filter, check_batch, check_floating

_STAMP_WAVES = 32
_IMAGES_PER_STATISTIC = 3
# The slowest waves hold a picture's colour and lighting, and are too few to give a median.
_LEAST_FREQUENCY = 2
# Photographs reach about 7, and centred drawings such as MNIST's 14.
_STAMP_RATIO = 20.0
_ERASED_RATIO = 8.0
# Patterns with more of the variance than this are the images' subject. Sixteen digits on a flower
# have 0.3.
_SUBJECT_SHARE = 0.4
_NOISE_SHARE = 1e-5


class StampFilter(Filter):
    """Erases overlays that differ between images but keep their place, such as a watermark's text.

    A photograph has about as much energy in one pattern as in any other of that fineness, wherever
    it lies and however it is turned. A stamp gathers energy in a few patterns. The filter finds
    them as the images' contrastive components against that even background, and takes them out.
    Apply it before cropping moves them, and for inference too. Images may have another size than
    the fitted ones, down to a pixel a side for each wave.

    Attributes:
        ratios: For each erased pattern, its energy over the background's.
        patterns: ``[erased, waves, waves]``, their cosine coefficients.

    Example:
        >>> erase = StampFilter().fit(images.split(256))
        >>> views = augment(erase(images))
    """

    ratios: Tensor
    patterns: Tensor
    detectors: Tensor

    def __init__(self) -> None:
        super().__init__()
        for name in ("ratios", "patterns", "detectors"):
            self.register_buffer(name, torch.empty(0))

    @torch.no_grad()
    def fit(self, batches: Iterable[Tensor]) -> "StampFilter":
        """Takes batches of images that are not augmented. 3,000 images show the finest stamps."""
        measured = [self._measured(images) for images in batches]
        statistics = self._joined(measured)
        waves = min(statistics.shape[-1], math.isqrt(len(statistics) // _IMAGES_PER_STATISTIC))
        ratios, patterns, detectors = _stamps(statistics[..., :waves, :waves].flatten(0, 1))
        self._keep(measured[0].device, ratios=ratios, patterns=patterns, detectors=detectors)
        return self

    def _measured(self, images: Tensor) -> Tensor:
        check_batch(images, "StampFilter", dims=(4,))
        return low_frequencies(images.float(), min(_STAMP_WAVES, *images.shape[2:]))

    def forward(self, images: Tensor) -> Tensor:
        """Takes ``[..., height, width]``."""
        if not len(self.ratios):
            return images
        check_floating(images, "StampFilter")
        waves, sides = self.patterns.shape[-1], images.shape[-2:]
        if min(sides) < waves:
            raise ValueError(
                f"this StampFilter needs images of at least {waves} pixels a side, "
                f"but got {list(images.shape)}"
            )
        with full_precision(images.device):
            detectors, patterns = self.detectors.to(images.device), self.patterns.to(images.device)
            down, across = (cosines(side, waves, patterns) for side in sides)
            detectors = (down.T @ detectors @ across).flatten(1) / sides.numel()
            patterns = (down.T @ patterns @ across).flatten(1)
            pixels = images.reshape(-1, sides.numel()).to(patterns.dtype)
            erased = torch.addmm(pixels, pixels @ detectors.T, patterns, alpha=-1)
        return erased.view(images.shape).to(images.dtype)


def _stamps(statistics: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Ratios, patterns and their detectors, from the coefficients ``[n, waves, waves]``."""
    orders = torch.arange(statistics.shape[-1], dtype=torch.float64)
    frequencies = torch.hypot(orders[:, None], orders)
    used = frequencies >= _LEAST_FREQUENCY
    nothing = torch.empty(0)
    if not used.any():
        return nothing, nothing, nothing
    rows, frequencies = statistics[:, used].double(), frequencies[used]
    # Not centred, so that the part which all stamps share goes with the rest.
    energy = rows.T @ rows / len(rows)
    alike = (frequencies[:, None] - frequencies).abs() <= 1
    background = energy.diagonal().where(alike, torch.nan).nanmedian(1).values
    # Flat images have nothing but rounding errors there, which must not pass for patterns.
    strongest = max(energy.diagonal().max().item(), _NOISE_SHARE * statistics.square().max().item())
    background = background.clamp_min(max(_NOISE_SHARE * strongest, torch.finfo().tiny))
    ratios, vectors = torch.ops.fcl.generalized_eigh(energy, background.diag())
    found = ratios >= _ERASED_RATIO
    ratios, vectors = ratios[found].flip(0), vectors[:, found].flip(1)
    amounts, shapes = rows @ vectors, vectors.T * background
    # A pattern that is the same in every image tells none apart.
    if not found.any() or amounts.var(0).max() < _STAMP_RATIO:
        return nothing, nothing, nothing
    if (amounts @ shapes).var(0).sum() > _SUBJECT_SHARE * statistics.var(0).sum():
        return nothing, nothing, nothing
    detectors = vectors.new_zeros(len(ratios), *used.shape)
    patterns = torch.zeros_like(detectors)
    detectors[:, used], patterns[:, used] = vectors.T, shapes
    return ratios, patterns, detectors
