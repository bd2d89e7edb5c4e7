"""Augmentations of a whole batch at once, on the batch's device.

Cropping, resizing, flipping and blurring are separable, so each is a matrix product on either side
of an image. That is several times faster than ``grid_sample``, and needs no worker processes.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from fcl_ext._common.devices import to_device

_LUMA = (0.299, 0.587, 0.114)
_RGB_TO_YIQ = torch.tensor([_LUMA, (0.5959, -0.2746, -0.3213), (0.2115, -0.5227, 0.3112)])
_YIQ_TO_RGB = _RGB_TO_YIQ.inverse()


@dataclass(frozen=True)
class Augment:
    """A random view of each of ``[n, channels, height, width]`` images with values from 0 to 1."""

    kind: str = "simclr"
    min_crop: float = 0.2

    def __call__(self, images: Tensor, generator: torch.Generator) -> Tensor:
        # Drawn on the CPU, so that a seed gives the same views on every device.
        if self.kind == "noise":
            return images + torch.randn(images.shape, generator=generator).to(images.device)
        draws = to_device(torch.rand(13, len(images), generator=generator), images.device)
        top, height, left, width = _boxes(draws[:4], self.min_crop)
        if self.kind == "crop":
            return resized_crop(images, top, height, left, width)
        flip = draws[4] < 0.5
        images = resized_crop(images, top, height, left + flip * width, width.where(~flip, -width))
        if images.shape[1] in (1, 3):
            images = _distort_colour(images, draws[5:11])
        else:
            # The last channel is a digit, which has no colour.
            images[:, :-1] = _distort_colour(images[:, :-1], draws[5:11])
        # SimCLR leaves the blur out for images as small as CIFAR's.
        if images.shape[-1] <= 32:
            return images
        return blur(images, torch.where(draws[11] < 0.5, 0.1 + 1.9 * draws[12], 1e-3))


def _boxes(draws: Tensor, min_crop: float) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    area = min_crop + (1 - min_crop) * draws[0]
    # Aspect ratios from 3/4 to 4/3, narrowed to those that fit, in place of drawing again.
    aspect = ((2 * draws[1] - 1) * (-area.log()).clamp_max(math.log(4 / 3))).exp()
    height, width = (area / aspect).sqrt(), (area * aspect).sqrt()
    return draws[2] * (1 - height), height, draws[3] * (1 - width), width


def resized_crop(
    images: Tensor, top: Tensor, height: Tensor, left: Tensor, width: Tensor
) -> Tensor:
    """Bilinear crops, with boxes in shares of the side. A negative extent flips."""
    rows, columns = images.shape[2:]
    return _separable(images, _resampler(top, height, rows), _resampler(left, width, columns))


def _resampler(start: Tensor, extent: Tensor, side: int) -> Tensor:
    pixels = torch.arange(side, device=start.device, dtype=start.dtype)
    sources = (start[:, None] * side + extent[:, None] * (pixels + 0.5) - 0.5).clamp_(0, side - 1)
    return (sources[:, :, None] - pixels).abs_().neg_().add_(1).relu_()


def _separable(images: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    return rows[:, None] @ (images.flatten(1, 2) @ columns.mT).view(images.shape)


def blur(images: Tensor, sigma: Tensor) -> Tensor:
    """A Gaussian blur with one deviation per image, cut off at a tenth of the side."""
    kernels = {side: _gaussian(side, sigma) for side in set(images.shape[2:])}
    return _separable(images, *(kernels[side] for side in images.shape[2:]))


def _gaussian(side: int, sigma: Tensor) -> Tensor:
    pixels = torch.arange(side, device=sigma.device, dtype=sigma.dtype)
    distances = (pixels[:, None] - pixels).abs()
    exponents = -0.5 * (distances / sigma[:, None, None]).square()
    # Far tails would be subnormal numbers, which slow a CPU's products down.
    outside = (distances > max(side // 20, 1)) | (exponents < -20)
    return exponents.masked_fill_(outside, -torch.inf).softmax(-1)


def _distort_colour(images: Tensor, draws: Tensor) -> Tensor:
    """SimCLR's colour distortion at strength 0.5, in a fixed order."""
    jitter = (2 * draws[:4] - 1) * (draws[4] < 0.8)
    brightness, contrast = 1 + 0.4 * jitter[:2, :, None, None, None]
    images = (images * brightness).clamp_(0, 1)
    mean = images.mean((2, 3), keepdim=True)
    if images.shape[1] == 3:
        red, green, blue = mean.split(1, dim=1)
        mean = _LUMA[0] * red + _LUMA[1] * green + _LUMA[2] * blue
    images = images.mul_(contrast).add_(mean * (1 - contrast)).clamp_(0, 1)
    if images.shape[1] != 3:
        return images
    saturation = (1 + 0.4 * jitter[2]) * (draws[5] >= 0.2)
    return turn_chroma(images, saturation, 0.2 * math.pi * jitter[3])


def turn_chroma(images: Tensor, saturation: Tensor, angle: Tensor) -> Tensor:
    """Scales and turns the colour plane of YIQ, which changes saturation and hue in one product."""
    cos, sin = saturation * angle.cos(), saturation * angle.sin()
    one, zero = torch.ones_like(cos), torch.zeros_like(cos)
    turn = torch.stack([one, zero, zero, zero, cos, -sin, zero, sin, cos], 1).view(-1, 3, 3)
    to_rgb, to_yiq = (to_device(m, images.device) for m in (_YIQ_TO_RGB, _RGB_TO_YIQ))
    return (to_rgb @ turn @ to_yiq @ images.flatten(2)).view(images.shape).clamp_(0, 1)
