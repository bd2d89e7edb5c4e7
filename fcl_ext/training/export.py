"""Embeddings as a table."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import torch
from torch import nn

from fcl_ext._csv import write_rows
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

    def lines() -> Iterator[Sequence[str | float]]:
        yield names + [f"z{column}" for column in range(features.shape[1])]
        for row, (part, label, values) in sorted(rows.items()):
            texts = {
                "file": data.files[row] if data.files else "",
                "split": part,
                "label": "" if label == UNLABELLED else data.classes[label],
            }
            # Nine digits give every float32 back exactly.
            numbers = [float(f"{value:.9g}") for value in values.tolist()]
            yield [*(texts[name] for name in names), *numbers]

    with (
        replacing(path) as partial,
        partial.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        write_rows(file, lines())
    return len(rows)
