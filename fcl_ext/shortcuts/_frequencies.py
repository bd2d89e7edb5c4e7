"""The cheap linear statistics of an input: each channel's lowest spatial frequencies."""

import math

import torch
from torch import Tensor

_MOST_WAVES = 4
# An analysis needs several pairs of views for each statistic, or chance passes for invariance.
_PAIRS_PER_STATISTIC = 4


def affordable_waves(shape: torch.Size | list[int], pairs: int) -> int:
    """How many waves along each side that many pairs of such inputs can judge."""
    channels, *sides = shape
    if pairs < _PAIRS_PER_STATISTIC * channels:
        raise ValueError(
            f"judging {channels} channels takes at least {_PAIRS_PER_STATISTIC * channels} pairs "
            f"of views, but got {pairs}"
        )
    affordable = math.isqrt(pairs // (_PAIRS_PER_STATISTIC * channels))
    return min(_MOST_WAVES, affordable, *(sides or [1]))


def low_frequencies(inputs: Tensor, waves: int) -> Tensor:
    """Cosine coefficients ``[n, channels, waves, waves]``, of which ``[..., 0, 0]`` is the mean.

    Vectors ``[n, columns]`` count as images of one pixel, with a channel for each column.
    """
    basis = _basis(inputs, waves)
    return (basis @ _pixels(inputs) / basis.shape[1]).mT.unflatten(2, (waves, waves))


def add_frequencies(inputs: Tensor, amounts: Tensor) -> Tensor:
    """New inputs whose low frequencies are higher by ``amounts``, and whose others are the same."""
    basis = _basis(inputs, amounts.shape[-1]).T.expand(len(inputs), -1, -1)
    pixels = torch.baddbmm(_pixels(inputs), basis, amounts.flatten(2).mT)
    return pixels.mT.view(inputs.shape)


def _pixels(inputs: Tensor) -> Tensor:
    """``[n, pixels, channels]``, which copies nothing in channels-last order."""
    return (inputs[:, :, None] if inputs.dim() == 2 else inputs.flatten(2)).mT


def _basis(inputs: Tensor, waves: int) -> Tensor:
    height, width = inputs.shape[2:] or (1, 1)
    return torch.kron(_cosines(height, waves, inputs), _cosines(width, waves, inputs))


def _cosines(side: int, waves: int, like: Tensor) -> Tensor:
    """Orthogonal rows with a mean square of 1."""
    places = (torch.arange(side, device=like.device, dtype=like.dtype) + 0.5) * (math.pi / side)
    orders = torch.arange(waves, device=like.device, dtype=like.dtype)[:, None]
    return torch.where(orders == 0, 1.0, math.sqrt(2) * (orders * places).cos())
