"""A run's stages: how long each is, which weights it starts from, and what it trains on."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from torch import Tensor, nn

from fcl_ext._images.data import Split
from fcl_ext._images.features import embed
from fcl_ext._images.pretrained import Pretrained
from fcl_ext._images.stages import StageFilters
from fcl_ext.shortcuts import NeighbourSampler
from fcl_ext.training.batches import augmented_views, neighbour_batches, shuffled_batches
from fcl_ext.training.config import Config
from fcl_ext.training.methods import Method, build_method
from fcl_ext.training.search import Search
from fcl_ext.training.world import World

State = dict[str, Any]


@dataclass
class Plan:
    """The first process alone analyses, so that all train on the same filters and neighbours.

    ``states`` are those of the stages begun, and grow as the run goes on.
    """

    config: Config
    split: Split
    batch_size: int
    world: World
    states: list[State]
    pretrained: Pretrained | None

    def __post_init__(self) -> None:
        self.search = Search(self.config, self.split, self.world.device)
        self.first = StageFilters(self.states[0].get("filters") if self.states else None)
        self.hidden: list[list[int]] = self.states[0].get("later_stages", []) if self.states else []
        self.embeddings: Tensor | None = None
        if self.config.robust and not self.states:
            self.first = self.world.from_leader(self.search.first_filters)
            self.hidden = self.world.from_leader(lambda: self.search.hidden_channels(self.first))

    def lengths(self, steps: int) -> list[int]:
        stages = 1 + len(self.hidden)
        return [len(range(index, steps, stages)) for index in range(stages)]

    def prepare(self, index: int) -> tuple[Method, Callable[[int], Iterator[Tensor]], State]:
        """The stage's method, its views from a step on, and what to store beside its state."""
        config, world, size = self.config, self.world, self.batch_size
        encoder = config.network.build(self.split.input_shape, self.pretrained)
        method = build_method(config, *encoder, size // world.size, world.size > 1)
        # Later stages count on past every --seed, so that no run's views come again.
        seed = config.seed + index * 2**32
        filters, batches = self.first, partial(shuffled_batches, len(self.split), size, seed)
        if index:
            # Going on from the first stage's weights wastes none of its steps.
            method.load_state_dict(self.states[0]["method"])
            if index < len(self.states):
                filters = StageFilters(self.states[index]["filters"])
            else:
                hidden = self.hidden[index - 1]
                filters = world.from_leader(lambda: self.search.later_filters(self.first, hidden))
            if self.embeddings is None:
                model = nn.Sequential(self.first, method.student())
                self.embeddings = world.from_leader(lambda: embed(model, self.split, world.device))
            batches = partial(neighbour_batches, NeighbourSampler(self.embeddings, size, seed=seed))
        augment = partial(filters.to(world.device).augmented, config.augmentation)
        views = partial(augmented_views, self.split, batches, augment, config, seed, world)
        stored: State = {"filters": filters.state_dict()} if config.robust else {}
        if config.robust and index == 0:
            stored["later_stages"] = self.hidden
        return method, lambda start: map(filters.after_augmentation, views(start)), stored
