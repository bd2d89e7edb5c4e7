"""The stored form of a run: tensors and plain values only, so that loading runs no code."""

import io
from dataclasses import asdict, dataclass, fields, replace
from itertools import accumulate
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import torch
from torch import nn

from fcl_ext._common.files import write_files
from fcl_ext._pretrained import Pretrained, fetch
from fcl_ext.training.config import Config
from fcl_ext.training.encoders import build_encoder
from fcl_ext.training.files import FORMAT_VERSION
from fcl_ext.training.stage_filters import JoinedStages, StageFilters

NAME = "checkpoint.pt"
_KIND = "fcl-ext checkpoint"


@dataclass(frozen=True)
class Checkpoint:
    """``stages`` holds the state of each stage of training begun; a plain run has one.

    ``pretrained`` is the network that it began with, so that a run needs no other file.
    """

    config: Config
    data_root: str
    data_fingerprint: int
    input_shape: list[int]
    stages: list[dict[str, Any]]
    seconds: float
    pretrained: Pretrained | None = None

    @staticmethod
    def of_pretrained(config: Config, root: Path) -> "Checkpoint":
        """A pretrained encoder as a run of no steps."""
        found = fetch(config.encoder, config.weights, config.image_size)
        config = replace(config, image_size=found.shape[-1])
        return Checkpoint(config, str(root), 0, found.shape, [], 0.0, found)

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
        return build_encoder(self.config, self.input_shape, self.pretrained)[0]

    def encoder(self) -> nn.Module:
        encoders = [self._trained(stage["method"]) for stage in self.stages]
        if self.config.robust:
            return JoinedStages(self.filters(), encoders)
        return encoders[0] if encoders else self.untrained_encoder()

    def _trained(self, state: dict[str, Any]) -> nn.Module:
        encoder = self.untrained_encoder()
        encoder.load_state_dict({name: state[f"encoder.{name}"] for name in encoder.state_dict()})
        return encoder

    def save(self, path: Path) -> None:
        stored = {"kind": _KIND, "format_version": FORMAT_VERSION, **vars(self)}
        stored["config"] = asdict(self.config)
        stored["pretrained"] = self.pretrained and vars(self.pretrained)
        # Writing to a file itself, torch hides a full disk or Ctrl-C behind an error of its own.
        torch.save(stored, content := io.BytesIO())
        write_files(path.parent, {path.name: content.getvalue()})

    @staticmethod
    def load(path: Path) -> "Checkpoint":
        """Takes the file, or the run's folder."""
        path = path / NAME if path.is_dir() else path
        with path.open("rb") as file:
            try:
                # torch ignores the checksums that it writes.
                if damaged := ZipFile(file).testzip():
                    raise BadZipFile(damaged)
                file.seek(0)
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
        stored["pretrained"] = stored.get("pretrained") and Pretrained(**stored["pretrained"])
        return Checkpoint(**{part.name: stored[part.name] for part in fields(Checkpoint)})
