"""Finds a robust run's shortcuts: in the data before stage one, and in its encoder before two."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor, nn

from fcl_ext.shortcuts import InvariantFilter
from fcl_ext.training.augment import Augment
from fcl_ext.training.data import Split
from fcl_ext.training.evaluation import embed
from fcl_ext.training.stage_filters import StageFilters

_PAIRS = 2048
_STAMP_IMAGES = 4096
_RELIANCE_IMAGES = 256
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

    def second_filters(self, first: StageFilters, model: nn.Module) -> StageFilters:
        """``model`` gives the first stage's embeddings of inputs that have passed its filters."""
        filters = StageFilters()
        filters.invariants = InvariantFilter(_LEARNED_RATIO)
        for module in (filters, first, model):
            module.to(self.device).eval()
        if self.split.images.dim() == 4:
            sample = self.split[self.order[:_STAMP_IMAGES]]
            filters.stamps.fit(chunk.images.to(self.device) / 255 for chunk in sample.chunks())
            filters.channels.fit(first(sample[:_RELIANCE_IMAGES].inputs(self.device)), model)
        filters.invariants.fit(self._pairs(filters))
        return filters.cpu()

    def embeddings(self, first: StageFilters, model: nn.Module) -> Tensor:
        return embed(nn.Sequential(first, model), self.split, self.device)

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
