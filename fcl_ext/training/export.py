"""Embeddings as a table."""

from collections.abc import Iterator, Sequence
from heapq import merge
from itertools import chain
from pathlib import Path

import torch
from torch import nn

from fcl_ext._common.csv import csv_lines
from fcl_ext._common.files import write_files
from fcl_ext._images.data import Dataset
from fcl_ext._images.data.split import UNLABELLED
from fcl_ext._images.features import embed


def write_embeddings(
    path: Path, encoder: nn.Module, data: Dataset, parts: Sequence[str], device: torch.device
) -> int:
    """Writes a row for each image of the parts (train, test) in the data's order, and counts."""
    splits = {part: split for part in parts if len(split := getattr(data, part))}
    if not splits:
        raise ValueError("these images have no test split, because they have no labels")
    features = {part: embed(encoder, split, device) for part, split in splits.items()}
    names = ["file"] * bool(data.files) + ["split"] + ["label"] * bool(data.classes)

    def lines(part: str) -> Iterator[tuple[int, str]]:
        ids, labels = splits[part].ids.tolist(), splits[part].labels.tolist()
        for row, label, values in zip(ids, labels, features[part].numpy(), strict=True):
            texts = {"split": part, "file": data.files[row] if data.files else ""}
            texts["label"] = "" if label == UNLABELLED else data.classes[label]
            # Nine digits give every float32 back exactly.
            line = csv_lines(
                [[*map(texts.__getitem__, names), *(float(f"{z:.9g}") for z in values)]]
            )
            yield row, line.encode(errors="backslashreplace").decode()

    columns = [f"z{column}" for column in range(next(iter(features.values())).shape[1])]
    rows = (line for _, line in merge(*map(lines, splits)))
    write_files(path.parent, {path.name: chain([csv_lines([names + columns])], rows)})
    return sum(map(len, splits.values()))
