"""A run's stages: how long each is, which weights it starts from, and what it trains on."""

from collections.abc import Callable
from typing import Any

from torch import Tensor, nn

from fcl_ext.training.augment import Augment
from fcl_ext.training.batches import neighbour_batches, shuffled_batches, two_views
from fcl_ext.training.config import Config
from fcl_ext.training.data import Split
from fcl_ext.training.encoders import build_encoder
from fcl_ext.training.methods import Method, build_method
from fcl_ext.training.robust import Analyst, filtered
from fcl_ext.training.stage_filters import StageFilters
from fcl_ext.training.world import World

State = dict[str, Any]


class Plan:
    """The first process alone analyses, so that all train on the same filters and neighbours."""

    def __init__(self, config: Config, split: Split, batch_size: int, world: World) -> None:
        self.config, self.split, self.batch_size, self.world = config, split, batch_size, world
        self.augment = Augment(config.augment, config.min_crop)
        self.analyst = Analyst(split, self.augment, config.seed, world.device)

    def lengths(self, steps: int) -> list[int]:
        return [steps - steps // 2, steps // 2] if self.config.robust else [steps]

    def prepare(
        self, index: int, states: list[State]
    ) -> tuple[Method, StageFilters, Callable[[int], Tensor]]:
        """``states`` are those of the stages begun, which include this one if it resumes."""
        config, world, size = self.config, self.world, self.batch_size
        encoder = build_encoder(config, self.split.input_shape)
        method = build_method(config, *encoder, size // world.size, world.size > 1)
        filters = StageFilters(states[index].get("filters") if index < len(states) else None)
        if index == 0:
            if config.robust and not states:
                filters = world.from_leader(self.analyst.first_filters)
            batches, seed = shuffled_batches(len(self.split), size, config.seed), config.seed
        else:
            # Going on from the first stage's weights wastes none of its steps.
            method.load_state_dict(states[0]["method"])
            first = StageFilters(states[0]["filters"])
            model = nn.Sequential(method.encoder, method.projector)
            if len(states) == 1:
                filters = world.from_leader(lambda: self.analyst.second_filters(first, model))
            embeddings = world.from_leader(lambda: self.analyst.embeddings(first, model))
            # Past every --seed, so that no run's views come again.
            seed = config.seed + 2**32
            batches = neighbour_batches(embeddings, size, seed)
        filters.to(world.device)
        views = two_views(self.split, batches, filtered(self.augment, filters), seed, world)
        return method, filters, lambda step: filters.after_augmentation(views(step))
