"""What an encoder's features look like, and what in the input they depend on."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from sklearn.linear_model import Ridge
from torch import Tensor

from fcl_ext.diagnosis.parts import Part
from fcl_ext.diagnosis.views import Measure, Pairs
from fcl_ext.shortcuts._reliance import reliance
from fcl_ext.training.data import Split
from fcl_ext.training.evaluation import ranks

# Each group of channels costs one more pass through the encoder.
_RUNS_PER_PART = 16
_NUMBERS_AT_ONCE = 2**21


@dataclass(frozen=True)
class Features:
    """``explained`` has an entry for each statistic, and ``sensitivity`` for each channel group."""

    width: int
    rank: int
    effective_rank: float
    singular_values: list[float]
    spectrum: list[float]
    match_rate: float
    explained: list[float]
    sensitivity: list[float]


def describe(
    plain: Tensor, views: Pairs, statistics: Sequence[Pairs], sensitivity: list[float]
) -> Features:
    """Takes the features of the images as they are, and of their views."""
    centred = plain.double() - plain.double().mean(0)
    spectrum = torch.ops.fcl.fisher_spectrum(views.first.double(), views.second.double())
    found = ranks(plain)
    return Features(
        width=plain.shape[1],
        rank=int(found["rank"]),
        effective_rank=found["effective_rank"],
        singular_values=torch.linalg.svdvals(centred / len(plain) ** 0.5).tolist(),
        spectrum=spectrum.flip(0).clamp_min(0).tolist(),
        match_rate=views.match_rate(),
        explained=[_explained(views.first, statistic.first) for statistic in statistics],
        sensitivity=sensitivity,
    )


def _explained(features: Tensor, statistic: Tensor) -> float:
    """The share of the features' variance that a linear fit predicts, on rows it has not seen."""
    statistic = statistic.double()
    statistic = statistic / statistic.std(0).max().clamp_min(1e-4)
    (known, unseen), (given, asked) = features.double().chunk(2), statistic.chunk(2)
    predicted = Ridge().fit(given.numpy(), known.numpy()).predict(asked.numpy())
    missed = (unseen - torch.from_numpy(predicted).view_as(unseen)).square().sum().item()
    whole = (unseen - unseen.mean(0)).square().sum().item()
    return max(1 - missed / whole, 0.0) if whole else 0.0


def channel_groups(parts: Sequence[Part]) -> list[range]:
    """Each part that has a rival, and after it its channels, singly or in runs."""
    groups = []
    for part in parts:
        channels = part.channels
        if len(parts) > 1:
            groups.append(channels)
        if len(channels) > 1:
            run = max(len(channels) // _RUNS_PER_PART, 1)
            groups += [channels[start : start + run] for start in range(0, len(channels), run)]
    return groups


def sensitivity(
    encoder: Measure, split: Split, plain: Tensor, groups: Sequence[range], device: torch.device
) -> list[float]:
    """Each group's `reliance` over the split, whose features are the first rows of ``plain``."""
    if not groups:
        return []
    size = max(_NUMBERS_AT_ONCE // math.prod(split.input_shape), 2)
    moved, whole = torch.zeros(len(groups), dtype=torch.float64), 0.0
    for rows in torch.arange(len(split)).split(size):
        # A chunk's shares are of its own squared distances, which therefore weigh them.
        weight = (plain[rows] - plain[rows].roll(1, 0)).square().sum().item()
        shares = reliance(encoder, split[rows].inputs(device), [list(group) for group in groups])
        moved += weight * torch.tensor(shares)
        whole += weight
    return (moved / (whole or 1)).tolist()
