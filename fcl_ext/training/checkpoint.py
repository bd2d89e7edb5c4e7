"""The stored form of a run: tensors and plain values only, so that loading runs no code."""

from dataclasses import asdict, dataclass, fields
from itertools import accumulate
from pathlib import Path
from typing import Any

import torch
from torch import nn

from fcl_ext.training.config import Config
from fcl_ext.training.encoders import build_encoder
from fcl_ext.training.files import FORMAT_VERSION, replacing
from fcl_ext.training.stage_filters import JoinedStages, StageFilters

NAME = "checkpoint.pt"
_KIND = "fcl-ext checkpoint"


@dataclass(frozen=True)
class Checkpoint:
    """``stages`` holds the state of each stage of training begun; a plain run has one."""

    config: Config
    data_root: str
    data_fingerprint: int
    input_shape: list[int]
    stages: list[dict[str, Any]]
    seconds: float

    @property
    def history(self) -> list[dict[str, Any]]:
        """Its steps count on from one stage to the next."""
        starts = accumulate((stage["step"] for stage in self.stages), initial=0)
        return [
            record | {"step": start + record["step"]}
            for stage, start in zip(self.stages, starts, strict=False)
            for record in stage["history"]
        ]

    def filters(self) -> list[StageFilters]:
        """Each stage's, in a robust run."""
        return [StageFilters(stage["filters"]) for stage in self.stages if "filters" in stage]

    def untrained_encoder(self) -> nn.Module:
        return build_encoder(self.config, self.input_shape)[0]

    def encoder(self) -> nn.Module:
        encoders = [self._trained(stage["method"]) for stage in self.stages]
        return JoinedStages(self.filters(), encoders) if self.config.robust else encoders[0]

    def _trained(self, state: dict[str, Any]) -> nn.Module:
        encoder = self.untrained_encoder()
        encoder.load_state_dict({name: state[f"encoder.{name}"] for name in encoder.state_dict()})
        return encoder

    def save(self, path: Path) -> None:
        stored = {"kind": _KIND, "format_version": FORMAT_VERSION, **vars(self)}
        # Through a Python file, so that a full disk is an OSError that says so.
        with replacing(path) as partial, partial.open("wb") as file:
            torch.save(stored | {"config": asdict(self.config)}, file)

    @staticmethod
    def load(path: Path) -> "Checkpoint":
        """Takes the file, or the run's folder."""
        path = path / NAME if path.is_dir() else path
        with path.open("rb") as file:
            try:
                stored = torch.load(file, map_location="cpu", weights_only=True)
            except Exception as error:
                # Unpickling fails in a new way for each kind of damage.
                raise ValueError(f"{path} is damaged or is no checkpoint of fcl train") from error
        if not isinstance(stored, dict) or stored.get("kind") != _KIND:
            raise ValueError(f"{path} is no checkpoint of fcl train")
        if stored["format_version"] > FORMAT_VERSION:
            raise ValueError(
                f"{path} has format version {stored['format_version']}, but this fcl-ext reads "
                f"up to {FORMAT_VERSION}. Install a newer one."
            )
        if unknown := stored["config"].keys() - {setting.name for setting in fields(Config)}:
            raise ValueError(
                f"{path} was trained with settings that only a newer fcl-ext has: "
                f"{', '.join(sorted(unknown))}"
            )
        stored["config"] = Config(**stored["config"])
        return Checkpoint(**{part.name: stored[part.name] for part in fields(Checkpoint)})
