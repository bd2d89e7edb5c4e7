"""A run's stages: how long each is, which weights it starts from, and what it trains on."""

from collections.abc import Callable
from typing import Any

from torch import Tensor, nn

from fcl_ext.training.augment import Augment
from fcl_ext.training.batches import augmented_views, neighbour_batches, shuffled_batches
from fcl_ext.training.config import Config
from fcl_ext.training.data import Split
from fcl_ext.training.encoders import build_encoder
from fcl_ext.training.evaluation import embed
from fcl_ext.training.methods import Method, build_method
from fcl_ext.training.robust import Analyst, filtered
from fcl_ext.training.stage_filters import StageFilters
from fcl_ext.training.world import World

State = dict[str, Any]


class Plan:
    """The first process alone analyses, so that all train on the same filters and neighbours.

    ``states`` are those of the stages begun, and grow as the run goes on.
    """

    def __init__(
        self, config: Config, split: Split, batch_size: int, world: World, states: list[State]
    ) -> None:
        self.config, self.split, self.batch_size, self.world = config, split, batch_size, world
        self.states = states
        self.augment = Augment(config.augment, config.min_crop)
        self.analyst = Analyst(split, self.augment, config.seed, world.device)
        self.first = StageFilters()
        self.hidden: list[list[int]] = []
        self.embeddings: Tensor | None = None
        if config.robust and states:
            self.first, self.hidden = StageFilters(states[0]["filters"]), states[0]["later_stages"]
        elif config.robust:
            self.first = world.from_leader(self.analyst.first_filters)
            self.hidden = world.from_leader(lambda: self.analyst.hidden_channels(self.first))

    def lengths(self, steps: int) -> list[int]:
        stages = 1 + len(self.hidden)
        return [len(range(index, steps, stages)) for index in range(stages)]

    def prepare(self, index: int) -> tuple[Method, Callable[[int], Tensor], State]:
        """The stage's method, its views by step, and what to store beside its state."""
        config, world, size = self.config, self.world, self.batch_size
        encoder = build_encoder(config, self.split.input_shape)
        method = build_method(config, *encoder, size // world.size, world.size > 1)
        # Later stages count on past every --seed, so that no run's views come again.
        seed = config.seed + index * 2**32
        if index == 0:
            filters, batches = self.first, shuffled_batches(len(self.split), size, seed)
        else:
            # Going on from the first stage's weights wastes none of its steps.
            method.load_state_dict(self.states[0]["method"])
            filters = self._filters(index)
            batches = neighbour_batches(self._embedded(method), size, seed)
        filters.to(world.device)
        augment = filtered(self.augment, filters)
        views = augmented_views(self.split, batches, augment, config.views, seed, world)
        stored: State = {"filters": filters.state_dict()} if config.robust else {}
        if config.robust and index == 0:
            stored["later_stages"] = self.hidden
        return method, lambda step: filters.after_augmentation(views(step)), stored

    def _filters(self, index: int) -> StageFilters:
        if index < len(self.states):
            return StageFilters(self.states[index]["filters"])
        return self.world.from_leader(lambda: self.analyst.later_filters(self.hidden[index - 1]))

    def _embedded(self, first_stage: Method) -> Tensor:
        if self.embeddings is None:
            model = nn.Sequential(self.first, first_stage.encoder, first_stage.projector)
            self.embeddings = self.world.from_leader(
                lambda: embed(model, self.split, self.world.device)
            )
        return self.embeddings
