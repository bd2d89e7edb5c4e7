"""Writes a report's files: all of them or none."""

import io
import json
import os
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from fcl_ext._csv import write_rows


def csv_text(rows: Iterable[Sequence[str | float]]) -> str:
    text = csv_lines(rows)
    return encoding_mark(text) + text


def csv_lines(rows: Iterable[Sequence[str | float]]) -> str:
    stream = io.StringIO()
    write_rows(stream, rows)
    return stream.getvalue()


def encoding_mark(*texts: str) -> str:
    """What a CSV file with these texts starts with. Without the mark Excel garbles accents."""
    return "" if all(text.isascii() for text in texts) else "\ufeff"


def json_text(content: Mapping[str, Any]) -> str:
    return json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n"


def check_folder(folder: Path) -> None:
    """Fails before the work, not after it, where nothing could be written."""
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not existing.is_dir():
        raise ValueError(f"cannot write to {folder}: {existing} is a file, not a folder")
    if not os.access(existing, os.W_OK):
        raise ValueError(f"cannot write to {folder}: no permission")


def write_files(
    folder: Path, contents: Mapping[str, Iterable[str]], obsolete: Iterable[str] = ()
) -> None:
    """Replaces the named files and removes the obsolete ones. A failure changes nothing.

    A file's text may come in pieces.
    """
    folder.mkdir(parents=True, exist_ok=True)
    names = [*contents, *(name for name in obsolete if name not in contents)]
    with tempfile.TemporaryDirectory(dir=folder, prefix=".fcl-") as staging:
        new, old = Path(staging, "new"), Path(staging, "old")
        new.mkdir()
        old.mkdir()
        for name, text in contents.items():
            # A file name in a foreign encoding reaches the text as lone surrogates.
            with (new / name).open("w", encoding="utf-8", errors="replace", newline="") as file:
                file.writelines([text] if isinstance(text, str) else text)
        try:
            for name in names:
                if (folder / name).is_file():
                    os.replace(folder / name, old / name)
                if name in contents:
                    os.replace(new / name, folder / name)
        except BaseException:
            for name in names:
                if (old / name).exists():
                    os.replace(old / name, folder / name)
                elif name in contents and not (new / name).exists():
                    (folder / name).unlink()
            raise
