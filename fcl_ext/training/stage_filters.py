"""A robust run's encoder: each stage's filters and network, joined."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from fcl_ext.shortcuts import ChannelFilter, InvariantFilter, StampFilter


class StageFilters(nn.Module):
    """In training, augmentation comes between ``stamps`` and ``after_augmentation``."""

    def __init__(self, state: dict[str, Tensor] | None = None) -> None:
        super().__init__()
        self.stamps = StampFilter()
        self.channels = ChannelFilter()
        self.invariants = InvariantFilter()
        if state is not None:
            self.load_state_dict(state)

    def after_augmentation(self, views: Tensor) -> Tensor:
        return self.invariants(self.channels(views))

    def forward(self, inputs: Tensor) -> Tensor:
        return self.after_augmentation(self.stamps(inputs))

    def findings(self) -> dict[str, Any]:
        return {
            "invariant_ratios": self.invariants.ratios.tolist(),
            "stamp_ratios": self.stamps.ratios.tolist(),
            "hidden_channels": self.channels.hidden.tolist(),
        }


class JoinedStages(nn.Module):
    """Every stage's features, then the coordinates that even the first stage did not see."""

    def __init__(self, filters: Sequence[StageFilters], encoders: Sequence[nn.Module]) -> None:
        super().__init__()
        self.stages = nn.ModuleList(map(nn.Sequential, filters, encoders))
        self.erased = filters[0].invariants

    def forward(self, inputs: Tensor) -> Tensor:
        features = [stage(inputs) for stage in self.stages]
        return torch.cat([*features, self.erased.coordinates(inputs)], 1)
