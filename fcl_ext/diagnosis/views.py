"""Measures two augmented views of many images, and judges how well a measure pairs them up."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from tqdm import tqdm

from fcl_ext._images.data import Split
from fcl_ext._pixels.ratios import fisher_directions

# Fixed, so that the verdicts on all data compare. It is the default batch of `fcl train`.
_BATCH = 128
# Pictures that stay in the cache, and a bound on the memory that their random bits take.
_PICTURE_NUMBERS, _INPUT_NUMBERS = 2**18, 2**22
_LEAST_CHUNK = 8

Measure = Callable[[Tensor], Tensor]


def batch_size(images: int) -> int:
    return min(_BATCH, images)


@dataclass(frozen=True)
class Pairs:
    """A measure ``[n, p]`` of the first and the second view. Each half is whole batches."""

    first: Tensor
    second: Tensor
    batch: int

    def match_rate(self) -> float:
        """The share of views whose nearest neighbour in the batch is their own image's other view.

        Distances are along Fisher's directions, which come from the other half of the pairs.
        """
        first, second = self.first.double().chunk(2), self.second.double().chunk(2)
        rates = []
        for fitted, scored in ((0, 1), (1, 0)):
            metric = _fisher_metric(first[fitted], second[fitted])
            one, other = (
                (view[scored] @ metric).unflatten(0, (-1, self.batch)) for view in (first, second)
            )
            distances = torch.cdist(one, other)
            # Images that the measure cannot tell apart share the credit, whatever rounding says.
            nearest = distances <= distances.amin(2, keepdim=True) + 0.01
            rates.append(nearest.diagonal(dim1=1, dim2=2) / nearest.sum(2))
        return torch.cat(rates).mean().item()

    def column_ratios(self) -> Tensor:
        """Each column's Fisher ratio on its own."""
        columns = zip(self.first.split(1, 1), self.second.split(1, 1), strict=True)
        return torch.cat([fisher_directions(*column)[0] for column in columns])


def _fisher_metric(first: Tensor, second: Tensor) -> Tensor:
    """Scales each direction by the noise between views, and fades those that are mostly noise."""
    ratios, directions = fisher_directions(first, second)
    spread = (((first + second) / 2) @ directions.T).std(0)
    return directions.T * ((ratios - 1).clamp_min(0).sqrt() / spread).nan_to_num(0, 0, 0)


@torch.no_grad()
def measure_views(
    split: Split, pairs: int, augment: Measure, measures: Sequence[Measure], device: torch.device
) -> list[Pairs]:
    """A small set is gone through several times, with new views. No batch holds an image twice."""
    batch = batch_size(len(split))
    rows = torch.arange(pairs + -pairs % (2 * batch)) % len(split)
    columns = _measure(_inputs(split, rows.repeat(2), device, augment), measures)
    return [Pairs(column[: len(rows)], column[len(rows) :], batch) for column in columns]


@torch.no_grad()
def measure_images(split: Split, measures: Sequence[Measure], device: torch.device) -> list[Tensor]:
    return _measure(_inputs(split, torch.arange(len(split)), device, None), measures)


def _inputs(
    split: Split, rows: Tensor, device: torch.device, augment: Measure | None
) -> Iterator[Tensor]:
    own, whole = split.images[0].numel(), math.prod(split.input_shape)
    size = max(min(max(_PICTURE_NUMBERS // own, _LEAST_CHUNK), _INPUT_NUMBERS // whole), 2)
    # Of even sizes, since a model that squeezes its output cannot take a single image.
    chunks = rows.tensor_split(max(len(rows) // size, 1))
    for chunk in tqdm(chunks, "measuring", leave=False, disable=None, delay=2):
        yield split[chunk].inputs(device, augment)


def _measure(inputs: Iterator[Tensor], measures: Sequence[Measure]) -> list[Tensor]:
    # A copy, since a view would keep its whole chunk of inputs alive.
    chunks = [[measure(chunk).to("cpu", copy=True) for measure in measures] for chunk in inputs]
    return [torch.cat(column) for column in zip(*chunks, strict=True)]
