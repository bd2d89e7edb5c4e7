"""Which statistics of the input survive augmentation."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from fcl_ext._pixels.ratios import SHORTCUT_RATIO, fisher_directions
from fcl_ext.diagnosis.statistics import Statistic
from fcl_ext.diagnosis.views import Pairs

# Colour histograms of photographs reach 0.9 under crops alone, and 0.2 under SimCLR's views.
SHORTCUT_MATCH_RATE = 0.75
# Of the largest channel's share of the unmoved directions.
_NAMED_SHARE = 0.1
_STEADIEST = 2


@dataclass(frozen=True)
class Invariants:
    """The analysis that `fcl train --robust` acts on.

    ``count`` of the ``ratios`` pass its threshold. Their directions lie in ``channels``, and with
    ``mean_share`` of their squared length in those channels' means.
    """

    ratios: list[float]
    count: int
    channels: list[int]
    mean_share: float


@dataclass(frozen=True)
class Score:
    """``steadiest`` names the statistic's columns with the highest Fisher ratios of their own."""

    statistic: Statistic
    match_rate: float
    fisher_ratio: float
    steadiest: Sequence[str]

    @property
    def identifies(self) -> bool:
        return self.match_rate >= SHORTCUT_MATCH_RATE


def find_invariants(frequencies: Pairs) -> Invariants:
    """Takes the low frequencies ``[n, channels, waves, waves]`` of all channels."""
    ratios, directions = fisher_directions(frequencies.first, frequencies.second)
    unmoved = directions[ratios > SHORTCUT_RATIO]
    if not len(unmoved):
        return Invariants(ratios.tolist(), 0, [], 0.0)
    shares = _shares_of_span(unmoved)
    by_channel = shares.sum((1, 2))
    channels = (by_channel > _NAMED_SHARE * by_channel.max()).nonzero()[:, 0]
    mean_share = shares[:, 0, 0].sum().item() / len(unmoved)
    return Invariants(ratios.tolist(), len(unmoved), channels.tolist(), mean_share)


def _shares_of_span(directions: Tensor) -> Tensor:
    """How much of each axis lies in the span. Tied ratios leave the directions themselves open."""
    basis = torch.linalg.qr(directions.flatten(1).T).Q
    return basis.square().sum(1).view(directions.shape[1:])


def judge(statistic: Statistic, pairs: Pairs) -> Score:
    steadiest = []
    if len(statistic.columns) > _STEADIEST + 1:
        ratios, columns = pairs.column_ratios().sort(descending=True, stable=True)
        steady = columns[ratios > 2][:_STEADIEST].tolist()
        steadiest = [statistic.columns[column] for column in steady]
    largest = fisher_directions(pairs.first, pairs.second)[0][0].item()
    return Score(statistic, pairs.match_rate(), largest, steadiest)
