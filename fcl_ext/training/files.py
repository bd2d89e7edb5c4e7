"""A run's folder, which no second run may overwrite."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from fcl_ext._common.files import recover, write_files

FORMAT_VERSION = 1


def metrics_text(metrics: dict[str, Any]) -> str:
    versioned = {"format_version": FORMAT_VERSION, **metrics}
    return json.dumps(versioned, indent=1, allow_nan=False) + "\n"


def write_metrics(path: Path, metrics: dict[str, Any]) -> None:
    write_files(path.parent, {path.name: metrics_text(metrics)})


def refuse_existing(*paths: Path) -> None:
    for path in paths:
        if path.exists():
            raise ValueError(f"{path} exists. Give another --out, or --overwrite to replace it.")


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Keeps other runs out of the folder. The claim ends with the process, however that ends."""
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"--out must be a folder, but {folder} is a file")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / ".lock").acquire(timeout=0)
    except Timeout:
        raise ValueError(f"another run is at work in {folder}") from None
    with lock:
        recover(folder)
        yield
