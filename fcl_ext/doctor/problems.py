"""Seeded inputs for the loss, and their names."""

from typing import NamedTuple

import torch
from torch import Tensor


class Problem(NamedTuple):
    """``views`` tensors of one shape. With ``classes``, their rows have labels."""

    shape: tuple[int, ...]
    views: int = 2
    classes: int | None = None

    def __str__(self) -> str:
        name = f"{self.views} views of " * (self.views > 1) + " × ".join(map(str, self.shape))
        return f"{name}, {self.classes} classes" if self.classes else name

    def draw(self, dtype: torch.dtype) -> tuple[list[Tensor], Tensor | None]:
        """The views, as noisy copies of one sample, and the labels. All are on the CPU."""
        generator = torch.Generator().manual_seed(0)
        sample, *noises = torch.randn(1 + self.views, *self.shape, generator=generator)
        labels = None
        if self.classes:
            # Every class occurs, and their sizes differ.
            labels = torch.randint(self.classes, self.shape[-2:-1], generator=generator)
            labels[: self.classes] = torch.arange(self.classes)
            sample += torch.randn(self.classes, self.shape[-1], generator=generator)[labels]
        return [(sample + 0.5 * noise).to(dtype) for noise in noises], labels
