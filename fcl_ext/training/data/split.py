"""Data held in memory as tensors, and the networks' inputs made from it."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from fcl_ext._memory import require_memory

UNLABELLED = -1
_MOST_HELD_OUT = 10_000
_NUMBERS_AT_ONCE = 2**20


@dataclass(frozen=True)
class Split:
    """Images ``[N, C, side, side]`` as bytes, or float vectors ``[N, D]``, and what goes with each.

    ``bits`` ``[N, B]`` become constant channels that no augmentation touches. ``ids`` are the rows'
    places in the data set as it was read.
    """

    images: Tensor
    labels: Tensor
    bits: Tensor
    ids: Tensor

    @staticmethod
    def of(images: Tensor, labels: Sequence[int] | Tensor, first_id: int = 0) -> "Split":
        rows = len(images)
        bits = torch.empty(rows, 0, dtype=torch.uint8)
        labels = torch.as_tensor(labels, dtype=torch.long)
        return Split(images.contiguous(), labels, bits, first_id + torch.arange(rows))

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, rows: Tensor | slice) -> "Split":
        return Split(self.images[rows], self.labels[rows], self.bits[rows], self.ids[rows])

    @property
    def input_shape(self) -> list[int]:
        return [self.images.shape[1] + self.bits.shape[1], *self.images.shape[2:]]

    def inputs(
        self, device: torch.device, augment: Callable[[Tensor], Tensor] | None = None
    ) -> Tensor:
        """All rows as a network takes them. Bytes cross to the device before they become floats."""
        images = self.images.to(device, non_blocking=True)
        if images.dtype == torch.uint8:
            images = images / 255
        if augment is not None:
            images = augment(images)
        if images.dim() == 2:
            return images
        rows, channels, height, width = images.shape
        inputs = images.new_empty(rows, height, width, self.input_shape[0]).permute(0, 3, 1, 2)
        inputs[:, :channels] = images
        inputs[:, channels:] = self.bits.to(images, non_blocking=True)[:, :, None, None]
        return inputs

    def chunks(self) -> Iterator["Split"]:
        rows = min(max(_NUMBERS_AT_ONCE // self.images[0].numel(), 16), 512)
        return (self[start : start + rows] for start in range(0, len(self), rows))

    def shuffled_rows(self) -> Tensor:
        """The labelled rows in a fixed order in which every prefix has the classes' proportions."""
        order = torch.randperm(len(self), generator=torch.Generator().manual_seed(0))
        order = order[self.labels[order] != UNLABELLED]
        labels = self.labels[order]
        share = places_in_class(labels) / labels.bincount()[labels]
        return order[share.argsort(stable=True)]

    def hold_out(self) -> tuple["Split", "Split"]:
        """Parts off a fifth of the labelled rows, at most 10,000. Every class stays behind too."""
        order = self.shuffled_rows()
        spare = len(order) - len(self.labels[order].unique())
        held = torch.zeros(len(self), dtype=torch.bool)
        held[order[len(order) - min(len(order) // 5, spare, _MOST_HELD_OUT) :]] = True
        return self[~held], self[held]


@dataclass(frozen=True)
class Dataset:
    """``files`` names the rows by their ids, where they came from a folder."""

    train: Split
    test: Split
    classes: Sequence[str]
    files: Sequence[str] = ()

    def fingerprint(self) -> int:
        """Changes when the training images do."""
        return zlib.crc32(self.train.images.numpy().data)


def places_in_class(labels: Tensor) -> Tensor:
    """For each row, how many earlier rows have its label."""
    ordered, order = labels.sort(stable=True)
    places = torch.empty_like(order)
    places[order] = torch.arange(len(labels)) - torch.searchsorted(ordered, ordered)
    return places


def empty_images(rows: int, channels: int, side: int) -> Tensor:
    """Room for images, or a refusal before any is decoded. Splitting them takes a second copy."""
    job = f"holding {rows:,} images of {side} × {side} pixels"
    require_memory(2 * rows * channels * side * side, job, "give a smaller --image-size")
    return torch.empty(rows, channels, side, side, dtype=torch.uint8)
