"""Decides what each stage of a robust run is kept from seeing."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from fcl_ext.shortcuts import ChannelFilter, InvariantFilter, channel_groups
from fcl_ext.training.augment import Augment
from fcl_ext.training.data import Split
from fcl_ext.training.stage_filters import StageFilters

_PAIRS = 2048
_STAMP_IMAGES = 4096
_CHANNEL_IMAGES = 256
_MOST_LATER_STAGES = 3
# The first stage has learned what moves this little, such as a photograph's colour under crops.
_LEARNED_RATIO = 10.0


class Analyst:
    """Looks at a sample of the training images, and never at their labels."""

    def __init__(self, split: Split, augment: Augment, seed: int, device: torch.device) -> None:
        self.split, self.augment, self.seed, self.device = split, augment, seed, device
        self.order = torch.randperm(len(split), generator=torch.Generator().manual_seed(seed))

    def first_filters(self) -> StageFilters:
        filters = StageFilters().to(self.device)
        filters.invariants.fit(self._pairs(filters))
        return filters.cpu()

    def hidden_channels(self, first: StageFilters) -> list[list[int]]:
        """What each later stage must not see, so that unrelated channels get a stage each."""
        if self.split.images.dim() == 2:
            return [[]]
        sample = self.split[self.order[:_CHANNEL_IMAGES]].inputs(self.device)
        groups = channel_groups(first.to(self.device)(sample))
        stages = min(max(len(groups), 1), _MOST_LATER_STAGES)
        return [
            [c for index, group in enumerate(groups) if index % stages != stage for c in group]
            for stage in range(stages)
        ]

    def later_filters(self, hidden: list[int]) -> StageFilters:
        filters = StageFilters()
        filters.channels = ChannelFilter(hidden)
        filters.invariants = InvariantFilter(_LEARNED_RATIO)
        filters.to(self.device)
        if self.split.images.dim() == 4:
            sample = self.split[self.order[:_STAMP_IMAGES]]
            filters.stamps.fit(chunk.images.to(self.device) / 255 for chunk in sample.chunks())
        filters.invariants.fit(self._pairs(filters))
        return filters.cpu()

    def _pairs(self, filters: StageFilters) -> Iterator[tuple[Tensor, Tensor]]:
        generator = torch.Generator().manual_seed(self.seed)
        augment = filtered(self.augment, filters)

        def view(chunk: Split) -> Tensor:
            inputs = chunk.inputs(self.device, lambda images: augment(images, generator))
            return filters.channels(inputs)

        # A small set repeats, since new views of an image show as much of what moves.
        rows = self.order[torch.arange(_PAIRS) % len(self.order)]
        return ((view(chunk), view(chunk)) for chunk in self.split[rows].chunks())


def filtered(
    augment: Augment, filters: StageFilters
) -> Callable[[Tensor, torch.Generator], Tensor]:
    return lambda images, generator: augment(filters.stamps(images), generator)
