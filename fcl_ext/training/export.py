"""Embeddings as a table."""

import csv
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import nn

from fcl_ext.training.data import Dataset
from fcl_ext.training.data.split import UNLABELLED
from fcl_ext.training.evaluation import embed
from fcl_ext.training.files import replacing


def write_embeddings(
    path: Path, encoder: nn.Module, data: Dataset, parts: Sequence[str], device: torch.device
) -> int:
    """Writes a row for each image of the parts (train, test) in the data's order, and counts."""
    rows = {}
    for part in parts:
        split = getattr(data, part)
        if len(split):
            features = embed(encoder, split, device).numpy()
            for row, label, values in zip(
                split.ids.tolist(), split.labels.tolist(), features, strict=True
            ):
                rows[row] = (part, label, values)
    if not rows:
        raise ValueError("these images have no test split, because they have no labels")
    names = ["file"] * bool(data.files) + ["split"] + ["label"] * bool(data.classes)
    with (
        replacing(path) as partial,
        partial.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(names + [f"z{column}" for column in range(features.shape[1])])
        for row, (part, label, values) in sorted(rows.items()):
            texts = {
                "file": data.files[row] if data.files else "",
                "split": part,
                "label": "" if label == UNLABELLED else data.classes[label],
            }
            # Nine digits give every float32 back exactly.
            numbers = [f"{value:.9g}" for value in values.tolist()]
            writer.writerow([_as_text(texts[name]) for name in names] + numbers)
    return len(rows)


def _as_text(text: str) -> str:
    """Keeps a spreadsheet from running a file's or a folder's name as a formula."""
    return f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text
