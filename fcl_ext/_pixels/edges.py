"""Edges, and the regions that they enclose."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d, avg_pool2d, max_pool2d, pad

LEAST_SIDE = 8
_LARGEST_SIDE = 128
_LEAST_NEIGHBOURS = 3


def pooled(images: Tensor, size: Sequence[int]) -> Tensor:
    """Averaged to that height and width."""
    (height, width), (rows, columns) = images.shape[-2:], size
    # Apple's GPUs pool by whole factors alone.
    placed = images.cpu() if height % rows or width % columns else images
    return adaptive_avg_pool2d(placed, (rows, columns)).to(images.device)


def reduced(images: Tensor) -> Tensor:
    """Small enough to search, by a whole factor where it can be, which adds no pattern."""
    factor = min(
        math.ceil(max(images.shape[2:]) / _LARGEST_SIDE), min(images.shape[2:]) // LEAST_SIDE
    )
    if factor <= 1:
        return images
    return pooled(images, [side // factor for side in images.shape[2:]])


def differences(images: Tensor, order: int) -> Tensor:
    """Slopes or bends ``[n, 2 × channels, height, width]``, down and across."""
    down, across = (images.diff(order, dim) for dim in (2, 3))
    return torch.cat([pad(down, (0, 0, order - 1, 1)), pad(across, (order - 1, 1))], 1)


def region_of(edges: Tensor) -> Tensor:
    """The pixels ``[height, width]`` on and between edges ``[k, height, width]``, but no stray."""
    found = edges.any(0)[None].float()
    found *= avg_pool2d(found, 5, 1, 2, divisor_override=1) >= _LEAST_NEIGHBOURS
    reach = max(min(found.shape[1:]) // 8, 2)
    return -grown(-grown(found, reach), reach)[0] > 0


def grown(pixels: Tensor, reach: int) -> Tensor:
    """The largest value within reach of each pixel."""
    across = max_pool2d(pixels, (1, 2 * reach + 1), 1, (0, reach))
    return max_pool2d(across, (2 * reach + 1, 1), 1, (reach, 0))
