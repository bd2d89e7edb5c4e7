"""A cell is one run of the harness. It is kept on disk, so an interrupted table continues."""

import argparse
import hashlib
import json
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from benchmarks.timing import RESULTS, machine
from fcl_ext._common.devices import choose_device
from fcl_ext._images.data import Dataset, load
from fcl_ext._images.runs import NAME
from fcl_ext._images.settings import DATA_ROOT
from fcl_ext.training import files, scoring
from fcl_ext.training.checkpoint import Checkpoint
from fcl_ext.training.config import Config, resolve
from fcl_ext.training.evaluation import evaluate
from fcl_ext.training.pretraining import Runtime, pretrain
from fcl_ext.training.world import World

Settings = dict[str, Any]
Scores = dict[str, Any]

_DATA = ("dataset", "digits", "random_bits", "digit_channel", "image_size", "validation")
_UNTRAINED = (*_DATA, "encoder", "seed", "probe", "probe_labels")


def parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, allow_abbrev=False)
    add = parser.add_argument
    add("--full", action="store_true", help="the paper's protocol, which needs a GPU")
    add("--data", type=Path, default=DATA_ROOT, help="where named data sets lie or go")
    add("--cells", type=Path, default=Path("runs/cells"), help="where finished cells are kept")
    add("--out", type=Path, default=RESULTS, help="where the table and the figure go")
    add("--device", help="default: a GPU if there is one")
    return parser


def cifar_parser(description: str | None) -> argparse.ArgumentParser:
    flags = parser(description)
    flags.add_argument("--cifar", default="cifar10", help="a folder to use in place of CIFAR-10")
    return flags


def _deciding(config: Config) -> Settings:
    """The chosen settings that can matter, so that tables share their equal cells."""
    settings = asdict(config)
    if config.epochs == config.steps == 0 and config.encoder != "linear":
        return {name: settings[name] for name in _UNTRAINED}
    unused = ["epochs"] * bool(config.steps) + ["robust"] * (not config.robust)
    if config.method != "fcl":
        unused += ["objective", "reg", "margin", "normalize", "average"]
    elif config.objective != "margin":
        unused += ["margin"]
    if config.method not in ("simclr", "moco", "directclr"):
        unused += ["temperature"]
    usual = asdict(Config())
    return {
        name: value
        for name, value in settings.items()
        if name not in unused and value != usual[name]
    }


class Cells:
    def __init__(self, args: argparse.Namespace) -> None:
        self.root, self.store = args.data.expanduser().resolve(), args.cells
        self.device = choose_device(args.device)
        self.used: dict[Path, Scores] = {}
        self._data: dict[tuple[Any, ...], Dataset] = {}

    def __call__(self, settings: Settings) -> Scores:
        """The scores of a run with these settings of ``fcl train``: plain, unless ``robust``."""
        config = resolve(**settings)

        def measure() -> Scores:
            trained = self.checkpoint(settings)
            scores = evaluate(trained.encoder(), self.data(config), config, self.device).scores
            found = [filters.findings() for filters in trained.filters()]
            run = {"seconds": trained.seconds, "history": trained.history, "shortcuts": found}
            return scores | run

        return self._kept(self._folder(config) / "scores.json", measure)

    def untrained(self, settings: Settings) -> Scores:
        return self(settings | {"epochs": 0, "steps": 0})

    def transfer(self, settings: Settings, target: str) -> Scores:
        """The scores of that run's encoder on another data set."""

        def measure() -> Scores:
            trained = self.checkpoint(settings)
            config, data = scoring.data_for(trained, self.root, dataset=target)
            return evaluate(trained.encoder(), data, config, self.device).scores

        folder = self._folder(resolve(**settings))
        return self._kept(folder / f"scores-on-{_name(target, target)}.json", measure)

    def checkpoint(self, settings: Settings) -> Checkpoint:
        config = resolve(**settings)
        path = self._folder(config) / NAME
        stored = Checkpoint.load(path) if path.exists() else None
        runtime = Runtime(World(self.device), self.root)
        return pretrain(config, self.data(config), runtime, lambda state: state.save(path), stored)

    def data(self, config: Config) -> Dataset:
        key = tuple(getattr(config, name) for name in _DATA)
        if key not in self._data:
            self._data = dict(list(self._data.items())[-1:]) | {key: load(config, self.root)}
        return self._data[key]

    def _folder(self, config: Config) -> Path:
        return self.store / _name(config.dataset, _deciding(config))

    def _kept(self, path: Path, measure: Callable[[], Scores]) -> Scores:
        if not path.exists():
            with files.claimed(path.parent):
                hardware = torch.cuda.get_device_name() if self.device.type == "cuda" else machine()
                files.write_metrics(path, measure() | {"hardware": hardware})
        self.used[path] = json.loads(path.read_text())
        return self.used[path]


def _name(dataset: str, key: object) -> str:
    digest = hashlib.sha256(json.dumps(key, sort_keys=True).encode()).hexdigest()
    return f"{Path(dataset).name}-{digest[:12]}"
