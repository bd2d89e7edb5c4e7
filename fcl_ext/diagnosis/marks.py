"""Logos, text and borders that the images of one class share, and the others lack.

Classes differ in any test of their pixels, so a difference is no evidence of a mark. What gives a
mark away is that it bends the picture by the same amount, at the same pixels, in image after image.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import median

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import interpolate

from fcl_ext._common.rank_tests import cluster_p_value
from fcl_ext._images.data.split import Split
from fcl_ext._pixels.edges import differences, grown, reduced, region_of

# Steadiness is a bend's mean over its deviation in a class. CIFAR's classes stay under 0.1.
_LEAST_STEADINESS = 0.3
# A subject that keeps its place has steady edges of its own. Those of scikit-learn's digits reach
# 20 times the median place's, and 13 at most. In photographs that median is about 0.015.
_SUBJECT_FACTOR, _EXACT, _CHANCE_SUBJECT = 30.0, 15.0, 0.015
# The other classes' marks count as spread, so the gap to the rest need not pass this.
_ENOUGH_APART = 0.7
_EDGES_PER_CHANNEL = 8
_BORDER_WIDTH = 0.15


@dataclass(frozen=True)
class Mark:
    """``region`` ``[height, width]`` is where the class has it."""

    label: int
    p_value: float
    region: Tensor

    @property
    def kind(self) -> str:
        rows, columns = (round(_BORDER_WIDTH * side) for side in self.region.shape)
        inner = self.region[rows:-rows, columns:-columns].sum()
        reach = max(self.region.any(way).float().mean() for way in (0, 1))
        return "border" if inner < 0.1 * self.region.sum() and reach > 0.8 else "mark"

    def with_and_without(
        self, images: Tensor, _: bool, members: Tensor, others: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Both are patched from other images, so that the seam tells nothing."""
        return members.where(self.region, images), others.where(self.region, images)


class _Moments:
    """Of each place's bends in some images. ``sums`` are of their powers 0, 1 and 2."""

    def __init__(self, sums: Tensor) -> None:
        self.sums, self.mean = sums, sums[1] / sums[0]
        self.variance = (sums[2] / sums[0] - self.mean**2).clamp_min(1)

    @staticmethod
    def of(bends: Tensor, rows: Tensor) -> "_Moments":
        sums = torch.zeros(3, bends.shape[1], dtype=torch.float64)
        for some in rows.nonzero()[:, 0].split(64):
            chunk = bends[some].float()
            sums[0] += len(chunk)
            sums[1] += chunk.sum(0)
            sums[2] += chunk.square_().sum(0)
        return _Moments(sums)

    def gap(self, whole: "_Moments") -> Tensor:
        """To the rest of the ``whole``, in deviations."""
        rest = _Moments(whole.sums - self.sums)
        return (self.mean - rest.mean) / ((self.variance + rest.variance) / 2).sqrt()

    def steadiness(self, whole: "_Moments") -> Tensor:
        """Signed, and 0 where the rest bends alike."""
        steady = self.mean / self.variance.sqrt()
        return steady * (self.gap(whole).abs() >= (steady.abs() / 2).clamp_max(_ENOUGH_APART))

    def subject(self) -> float:
        """The median steadiness of the places that vary, less what chance gives."""
        varying = self.variance >= 0.25 * self.variance.max()
        # 0.455 is the median square of a standard normal number.
        excess = (self.mean**2 / self.variance - 0.455 / self.sums[0])[varying].median()
        return excess.clamp_min(0).sqrt().item()


def find_marks(split: Split, labels: Sequence[int], half: Tensor) -> Iterator[Mark]:
    """Each half of the images chooses a class's steadiest edges, and the other measures them."""
    maps = torch.cat([_bends(chunk.pixels) for chunk in split.chunks()])
    bends, halves, random = maps.flatten(1), (half, ~half), np.random.default_rng(0)
    wholes = [_Moments.of(bends, rows) for rows in halves]
    whole = _Moments(wholes[0].sums + wholes[1].sums)
    subject = median(_Moments.of(bends, split.labels == label).subject() for label in labels)
    least = np.clip(_SUBJECT_FACTOR * (subject - _CHANCE_SUBJECT), _LEAST_STEADINESS, _EXACT)
    for label in labels:
        inside = split.labels == label
        own = [_Moments.of(bends, inside & rows) for rows in halves]
        steady = [part.steadiness(of) for part, of in zip(own, wholes, strict=True)]
        held_out, p_values = [], []
        for fitted, tested in ((0, 1), (1, 0)):
            edges = steady[fitted].abs().topk(_EDGES_PER_CHANNEL * split.stored.shape[1]).indices
            held_out.append((steady[tested] * steady[fitted].sign())[edges].median().item())
            scores = bends[:, edges].double() @ own[fitted].gap(wholes[fitted])[edges]
            groups = (scores[halves[tested] & rows].numpy() for rows in (inside, ~inside))
            p_values.append(cluster_p_value(next(groups), next(groups), random))
        if sum(held_out) / 2 < least:
            continue
        steadiness = _Moments(own[0].sums + own[1].sums).steadiness(whole).view(maps.shape[1:])
        region = region_of(steadiness.abs() > max(least, 4 / int(inside.sum()) ** 0.5))
        if region.any():
            region = interpolate(grown(region[None].float(), 1)[None], split.input_shape[1:])
            yield Mark(label, min(2 * min(p_values), 1), region[0, 0] > 0)


def _bends(images: Tensor) -> Tensor:
    """Signed roots of the second differences, as bytes. The root tames the subject's own edges."""
    bends = differences(reduced(images), 2)
    return bends.abs().sqrt_().copysign_(bends).mul_(89).round_().char()
