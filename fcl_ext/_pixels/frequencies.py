"""The cheap linear statistics of an input: each channel's lowest spatial frequencies."""

import math

import torch
from torch import Tensor

from fcl_ext._common.precision import full_precision

MOST_WAVES = 4
# An analysis needs several pairs of views for each statistic, or chance passes for invariance.
PAIRS_PER_STATISTIC = 4


def affordable_waves(shape: torch.Size | list[int], pairs: int) -> int:
    """How many waves along each side that many pairs of such inputs can judge."""
    channels, *sides = shape
    if pairs < PAIRS_PER_STATISTIC * channels:
        raise ValueError(
            f"judging {channels} channels takes at least {PAIRS_PER_STATISTIC * channels} pairs "
            f"of views, but got {pairs}"
        )
    affordable = math.isqrt(pairs // (PAIRS_PER_STATISTIC * channels))
    return min(MOST_WAVES, affordable, *(sides or [1]))


def low_frequencies(inputs: Tensor, waves: int) -> Tensor:
    """Cosine coefficients ``[n, channels, waves, waves]``, of which ``[..., 0, 0]`` is the mean.

    Vectors ``[n, columns]`` count as images of one pixel, with a channel for each column.
    """
    pixels = _pixels(inputs)
    _, height, width, _ = pixels.shape
    with full_precision(inputs.device):
        rows = cosines(height, waves, inputs) @ pixels.flatten(2)
        amounts = cosines(width, waves, inputs) @ rows.unflatten(2, pixels.shape[2:])
    return amounts.permute(0, 3, 1, 2) / (height * width)


def add_frequencies(inputs: Tensor, amounts: Tensor) -> Tensor:
    """New inputs whose low frequencies are higher by ``amounts``, and whose others are the same."""
    pixels, waves = _pixels(inputs), amounts.shape[-1]
    count, height, width, _ = pixels.shape
    rows = cosines(width, waves, inputs).T @ amounts.permute(0, 2, 3, 1)
    down = cosines(height, waves, inputs).T.expand(count, -1, -1)
    changed = torch.baddbmm(pixels.flatten(2), down, rows.flatten(2)).view(pixels.shape)
    return changed[:, 0, 0] if inputs.dim() == 2 else changed.permute(0, 3, 1, 2)


def _pixels(inputs: Tensor) -> Tensor:
    """``[n, height, width, channels]``, which is how the harness's inputs lie in memory."""
    return inputs[:, None, None] if inputs.dim() == 2 else inputs.permute(0, 2, 3, 1)


def cosines(side: int, waves: int, like: Tensor) -> Tensor:
    """Orthogonal rows with a mean square of 1."""
    places = (torch.arange(side, device=like.device, dtype=like.dtype) + 0.5) * (math.pi / side)
    orders = torch.arange(waves, device=like.device, dtype=like.dtype)[:, None]
    return torch.where(orders == 0, 1.0, math.sqrt(2) * (orders * places).cos())
