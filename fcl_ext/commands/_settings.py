"""The flags that ``train``, ``evaluate`` and ``embed`` share."""

import argparse
from collections.abc import Iterable
from dataclasses import fields
from pathlib import Path
from typing import Any

from fcl_ext.training.config import DATASETS, Config, flag

SETTINGS = {setting.name: setting for setting in fields(Config)}


def _path(text: str) -> Path:
    return Path(text).expanduser().resolve()


def _dataset(text: str) -> str:
    if text.lower() in DATASETS and (text in DATASETS or not Path(text).is_dir()):
        return text.lower()
    if not _path(text).is_dir():
        raise argparse.ArgumentTypeError(
            f"{text!r} is neither a folder nor one of {', '.join(DATASETS)}"
        )
    return str(_path(text))


def add_settings(
    parser: argparse._ActionsContainer, names: Iterable[str], show_defaults: bool = True
) -> None:
    """A flag for each setting. One that is not given stays out of the parsed arguments."""
    for name in names:
        setting = SETTINGS[name]
        options: dict[str, Any] = {"default": argparse.SUPPRESS, "help": setting.metadata["help"]}
        if show_defaults:
            options["help"] += f" (default: {setting.default})"
        if setting.type is bool:
            options["action"] = argparse.BooleanOptionalAction
        elif "choices" in setting.metadata:
            options |= {"type": setting.type, "choices": setting.metadata["choices"]}
        elif name == "dataset":
            options |= {"type": _dataset, "metavar": "NAME|DIR"}
        else:
            options |= {"type": setting.type, "metavar": "N" if setting.type is int else "X"}
        parser.add_argument(flag(name), **options)


def add_places(parser: argparse._ActionsContainer, default_root: str) -> None:
    text = f"where named data sets lie or are downloaded to (default: {default_root})"
    parser.add_argument("--data", type=_path, metavar="ROOT", help=text)
    add_device(parser)


def add_device(parser: argparse._ActionsContainer) -> None:
    parser.add_argument("--device", help="cpu, cuda, cuda:1, ... (default: a GPU if there is one)")


def add_checkpoint(parser: argparse.ArgumentParser, *settings: str) -> None:
    parser.add_argument("checkpoint", type=Path, help="a run's folder, or its checkpoint.pt")
    parser.add_argument("--overwrite", action="store_true", help="replace earlier output")
    group = parser.add_argument_group("data", "What is not given here is as it was in the run.")
    add_settings(group, ("dataset", "digits", "validation", *settings), show_defaults=False)
    add_places(group, "the run's")


def given_settings(args: argparse.Namespace) -> dict[str, Any]:
    given = {name: value for name, value in vars(args).items() if name in SETTINGS}
    if given.get("dataset") == "folder":
        if args.data is None:
            raise ValueError("--dataset folder needs the folder's path in --data")
        given["dataset"] = str(args.data)
    return given
