"""The text of a report's files, and the check of their folder."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from fcl_ext._common.csv import csv_lines as csv_lines
from fcl_ext._common.files import write_files as write_files


def csv_text(rows: Iterable[Sequence[str | float]]) -> str:
    text = csv_lines(rows)
    return encoding_mark(text) + text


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
