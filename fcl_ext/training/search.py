"""Fits the remedies' filters to the training images. It never looks at labels."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from fcl_ext._images.data import Split
from fcl_ext._images.stages import StageFilters
from fcl_ext.shortcuts import ChannelFilter, InvariantFilter, channel_groups
from fcl_ext.training.config import Config

_PAIRS = 2048
_SEARCHED_IMAGES = 4096
_CHANNEL_IMAGES = 256
_MOST_LATER_STAGES = 3
# The first stage has learned what moves this little, such as a photograph's colour under crops.
_LEARNED_RATIO = 10.0


@dataclass
class Search:
    config: Config
    split: Split
    device: torch.device

    def __post_init__(self) -> None:
        self.order = torch.randperm(len(self.split), generator=self._generator())
        self.has_images = len(self.split.input_shape) == 3

    def erasable(self) -> dict[str, Any]:
        """What a robust run would erase for a shortcut, by the very fits that it would make."""
        filters = self.first_filters().to(self.device)
        if self.has_images:
            filters.stamps.fit(self._blanked_images(filters))
        found = filters.findings()
        del found["hidden_channels"]
        return found

    def first_filters(self) -> StageFilters:
        filters = StageFilters().to(self.device)
        if self.has_images:
            filters.marks.fit(self._blanked_images(filters))
        return self._with_invariants(filters)

    def later_filters(self, first: StageFilters, hidden: list[int]) -> StageFilters:
        filters = StageFilters()
        filters.marks.load_state_dict(first.marks.state_dict())
        filters.channels = ChannelFilter(hidden)
        filters.invariants = InvariantFilter(_LEARNED_RATIO)
        filters.to(self.device)
        if self.has_images:
            filters.stamps.fit(self._blanked_images(filters))
        return self._with_invariants(filters)

    def hidden_channels(self, first: StageFilters) -> list[list[int]]:
        """What each later stage must not see, so that unrelated channels get a stage each."""
        if not self.has_images:
            return [[]]
        sample = self.split[self.order[:_CHANNEL_IMAGES]].inputs(self.device)
        groups = channel_groups(first(sample))
        stages = min(max(len(groups), 1), _MOST_LATER_STAGES)
        return [
            [c for index, group in enumerate(groups) if index % stages != stage for c in group]
            for stage in range(stages)
        ]

    def _generator(self) -> torch.Generator:
        return torch.Generator().manual_seed(self.config.seed)

    def _blanked_images(self, filters: StageFilters) -> Iterator[Tensor]:
        for chunk in self.split[self.order[:_SEARCHED_IMAGES]].chunks():
            yield filters.marks(chunk.images.to(self.device) / 255)

    def _with_invariants(self, filters: StageFilters) -> StageFilters:
        augment = partial(filters.augmented, self.config.augmentation, generator=self._generator())
        # A small set repeats, since new views of an image show as much of what moves.
        rows = self.order[torch.arange(_PAIRS) % len(self.order)]
        filters.invariants.fit(
            [filters.channels(chunk.inputs(self.device, augment)) for _ in range(2)]
            for chunk in self.split[rows].chunks()
        )
        return filters.cpu()
