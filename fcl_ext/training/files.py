"""A run's folder, which no second run may overwrite."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from fcl_ext._common.files import write_files

FORMAT_VERSION = 1


def write_metrics(path: Path, metrics: dict[str, Any]) -> None:
    text = json.dumps({"format_version": FORMAT_VERSION, **metrics}, indent=1, allow_nan=False)
    write_files(path.parent, {path.name: text + "\n"})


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
        # What a killed run was writing.
        for partial in folder.glob(".fcl-*/new/checkpoint.pt"):
            shutil.rmtree(partial.parents[1])
        yield
