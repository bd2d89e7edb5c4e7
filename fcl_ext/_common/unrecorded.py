"""Recognises the results that releases up to 0.2.0 wrote, which kept no record of them."""

import json
import re
from pathlib import Path
from typing import Any

SUMMARY = "summary.json"

_KEYS = {
    "contrast": {"format_version", "method", "source", "rows", "features", "settings", "notes"},
    "diagnose": {"format_version", "status", "verdict", "findings", "source", "images"},
    "doctor": {"format_version", "agrees", "machine", "backends", "checks", "timings"},
}
_PAGE = r"\s*<!DOCTYPE html>\n.*script-src 'sha256-[^\n]*\n<link rel=\"icon\" href=\"data:,\">\n"
_BEGINNINGS = {
    "contrast": {
        "report.html": _PAGE + "<title>What (sets each cluster|varies in the target)",
        "contributions.csv": '"feature","',
        "scores.csv": '("set",)?"row","name","label","',
        "clusters.csv": '"row","cluster","x","y"\n',
    },
    "diagnose": {"report.html": _PAGE + "<title>Diagnosis of "},
}
# A run wrote its summary and its last file within moments. One that is later has been edited.
_SECONDS_APART = 30


def wrote(command: str, path: Path, summary: Path | None) -> bool:
    """Whether the command wrote the file, as far as its form, its time and the summary tell."""
    beginnings = _BEGINNINGS.get(command, {})
    if path.name not in (SUMMARY, *beginnings):
        # A single file, whose name the user chose.
        if command == "doctor":
            return bool(_summary(command, path))
        return command == "diagnose" and _begins(path, beginnings["report.html"])
    if not (summary and (content := _summary(command, summary))):
        return False
    if path.name == SUMMARY:
        others = [path.with_name(name) for name in beginnings if path.with_name(name).exists()]
        return not others or any(_is_no_later(path, other) for other in others)
    if path.name == "clusters.csv" and "cluster" not in content["settings"]:
        return False
    return _begins(path, beginnings[path.name]) and _is_no_later(path, summary)


def _summary(command: str, path: Path) -> dict[str, Any]:
    try:
        # Not the whole of a large file that is plainly something else.
        content = _begins(path, r'\{\n +"format_version": 1,') and json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}
    return content if content and _KEYS[command] <= content.keys() else {}


def _begins(path: Path, pattern: str) -> bool:
    with path.open("rb") as file:
        return bool(re.match(pattern, file.read(1024).decode("utf-8-sig", "replace"), re.DOTALL))


def _is_no_later(path: Path, other: Path) -> bool:
    return path.stat().st_mtime <= other.stat().st_mtime + _SECONDS_APART
