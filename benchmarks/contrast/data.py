"""The inputs of the contrast benchmarks."""

from pathlib import Path

import torch
from torch import Tensor

from fcl_ext._images.data import public

# The shapes of Table 1 in the supplement of Fujiwara, Kwon and Ma.
SHAPES = [(n, d) for n in (100, 1_000, 10_000, 100_000) for d in (10, 100, 1_000)]
ALPHAS = torch.cat([torch.zeros(1), torch.logspace(-1, 1, 39)])


def uniform(n: int, d: int) -> tuple[Tensor, Tensor]:
    """A cluster and a rest of equal size, in float32 from -1 to 1."""
    rows = torch.rand(n, d, generator=torch.Generator().manual_seed(0)).mul_(2).sub_(1)
    return rows[: n // 2], rows[n // 2 :]


def mnist(root: Path) -> tuple[Tensor, Tensor]:
    """All 70,000 images, as rows of bytes, and their labels."""
    data = public.mnist(root)
    parts = data.train, data.test
    return torch.cat([part.images.flatten(1) for part in parts]), torch.cat(
        [part.labels for part in parts]
    )
