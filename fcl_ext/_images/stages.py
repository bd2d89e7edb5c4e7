"""A robust run's encoder: each stage's filters and network, joined."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from fcl_ext._images.augment import Augment
from fcl_ext.shortcuts import ChannelFilter, InvariantFilter, MarkFilter, StampFilter


class StageFilters(nn.Module):
    def __init__(self, state: dict[str, Tensor] | None = None) -> None:
        super().__init__()
        self.marks, self.stamps = MarkFilter(), StampFilter()
        self.channels, self.invariants = ChannelFilter(), InvariantFilter()
        if state is not None:
            # Runs from before there was a filter of marks blank nothing.
            self.load_state_dict(self.marks.state_dict(prefix="marks.") | state)

    def before_augmentation(self, images: Tensor) -> Tensor:
        return self.stamps(self.marks(images))

    def augmented(self, augment: Augment, images: Tensor, generator: torch.Generator) -> Tensor:
        return augment(self.before_augmentation(images), generator)

    def after_augmentation(self, views: Tensor) -> Tensor:
        return self.invariants(self.channels(views))

    def forward(self, inputs: Tensor) -> Tensor:
        return self.after_augmentation(self.before_augmentation(inputs))

    def findings(self) -> dict[str, Any]:
        return {
            "invariant_ratios": self.invariants.ratios.tolist(),
            "stamp_ratios": self.stamps.ratios.tolist(),
            "blanked_pixels": int(self.marks.region.sum()),
            "hidden_channels": self.channels.hidden.tolist(),
        }


class JoinedStages(nn.Module):
    """Every stage's features, then the coordinates that even the first stage did not see."""

    def __init__(self, filters: Sequence[StageFilters], encoders: Sequence[nn.Module]) -> None:
        super().__init__()
        self.stages = nn.ModuleList(map(nn.Sequential, filters, encoders))
        self.first = filters[0]

    def forward(self, inputs: Tensor) -> Tensor:
        features = [stage(inputs) for stage in self.stages]
        return torch.cat(
            [*features, self.first.invariants.coordinates(self.first.marks(inputs))], 1
        )
