"""A stored run as the harness knows it: with every setting, and able to save itself."""

import io
from collections.abc import Iterable
from dataclasses import asdict, fields, replace
from pathlib import Path

import torch

from fcl_ext._common.files import write_files
from fcl_ext._images.pretrained import fetch
from fcl_ext._images.runs import FORMAT_VERSION, KIND, Run
from fcl_ext.training.config import Config


class Checkpoint(Run):
    @classmethod
    def load(cls, path: Path) -> "Checkpoint":
        stored = super().load(path)
        if unknown := stored.settings.keys() - {setting.name for setting in fields(Config)}:
            raise ValueError(
                f"{path} was trained with settings that only a newer fcl-ext has: "
                f"{', '.join(sorted(unknown))}"
            )
        return stored

    @staticmethod
    def of_pretrained(config: Config, root: Path) -> "Checkpoint":
        """A pretrained encoder as a run of no steps."""
        found = fetch(config.encoder, config.weights, config.image_size)
        settings = asdict(replace(config, image_size=found.shape[-1]))
        return Checkpoint(settings, str(root), 0, found.shape, [], 0.0, found)

    @property
    def config(self) -> Config:
        return replace(Config(**self.settings), robust=self.robust)

    def save(self, path: Path, obsolete: Iterable[str] = ()) -> None:
        stored = {"kind": KIND, "format_version": FORMAT_VERSION, **vars(self)}
        stored["config"] = stored.pop("settings")
        stored["pretrained"] = self.pretrained and vars(self.pretrained)
        # Writing to a file itself, torch hides a full disk or Ctrl-C behind an error of its own.
        torch.save(stored, content := io.BytesIO())
        write_files(path.parent, {path.name: content.getvalue()}, obsolete)
