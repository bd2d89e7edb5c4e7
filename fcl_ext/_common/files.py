"""Writes results so that neither a failure nor a kill leaves half a file."""

import os
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path

# Bytes, or text, which may come in pieces.
Content = bytes | Iterable[str]


def write_files(
    folder: Path, contents: Mapping[str, Content], obsolete: Iterable[str] = ()
) -> None:
    """Replaces the named files and removes the obsolete ones. A failure changes nothing."""
    names = [*contents, *(name for name in obsolete if name not in contents)]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder, prefix=".fcl-") as staging:
            new, old = Path(staging, "new"), Path(staging, "old")
            new.mkdir()
            old.mkdir()
            for name, content in contents.items():
                _write(new / name, content)
            if len(names) == len(contents) == 1:
                # A single step, so that even a kill leaves either the old file or the new one.
                os.replace(new / names[0], folder / names[0])
            else:
                _swap(folder, names, new, old)
    except OSError as error:
        raise OSError(f"cannot write {', '.join(contents)} to {folder}: {error}") from error


def _write(path: Path, content: Content) -> None:
    with path.open("wb") as file:
        for piece in [content] if isinstance(content, str | bytes) else content:
            # A file name in a foreign encoding reaches the text as lone surrogates.
            file.write(piece if isinstance(piece, bytes) else piece.encode(errors="replace"))
        file.flush()
        os.fsync(file.fileno())


def _swap(folder: Path, names: list[str], new: Path, old: Path) -> None:
    written = {name for name in names if (new / name).exists()}
    try:
        for name in names:
            if (folder / name).is_file():
                os.replace(folder / name, old / name)
            if name in written:
                os.replace(new / name, folder / name)
    except BaseException:
        for name in names:
            if (old / name).exists():
                os.replace(old / name, folder / name)
            elif name in written and not (new / name).exists():
                (folder / name).unlink()
        raise
