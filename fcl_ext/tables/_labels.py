"""Turns a column of labels into cluster numbers."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from fcl_ext.tables._names import folded, tidy
from fcl_ext.tables._sheet import Column
from fcl_ext.tables._wording import counted, listing

NOISE = -1
# "None" and "NA" are left alone: they are also a real answer and North America.
_BLANKS = {"", "?", "nan", "#n/a"}


def encode_labels(
    column: Column, missing: Sequence[str], notes: list[str]
) -> tuple[np.ndarray, list[str]]:
    """Each row's index into the sorted cluster names, or NOISE."""
    if column.text is not None:
        encoded = column.text.dictionary_encode()
        codes = encoded.indices.to_numpy()
        names = [tidy(name) for name in encoded.dictionary.to_pylist()]
    else:
        assert column.stored is not None
        values, codes = np.unique(column.stored, return_inverse=True)
        names = [str(value) for value in values]
    blanks = _BLANKS | set(map(folded, missing))
    names = ["" if folded(name) in blanks else name for name in names]
    if all(re.fullmatch(r"([-−]?\d+([.,]0{1,2})?)?", name) for name in names):
        # A gap makes pandas write whole numbers as 1.0.
        names = [re.sub(r"[.,]0+$", "", name).replace("−", "-") for name in names]

    sizes: Counter[str] = Counter()
    for name, size in zip(names, np.bincount(codes), strict=True):
        sizes[name] += int(size)
    for name, which in (("", "without a label"), ("-1", "labelled -1")):
        if size := sizes.pop(name, 0):
            notes.append(
                f"Counted {counted(size, 'row')} {which} as noise: in the rest, but in no cluster."
            )
    clusters = sorted(sizes, key=_natural_order)
    spellings = Counter(map(folded, clusters))
    if alike := [name for name in clusters if spellings[folded(name)] > 1]:
        notes.append(f"Kept apart labels that differ only in case: {listing(alike)}.")
    for name in sizes.keys() & {"NA", "N/A"}:
        notes.append(f"Took the label {name!r} for a cluster; --missing {name} makes it noise.")
    number = {name: index for index, name in enumerate(clusters)}
    return np.array([number.get(name, NOISE) for name in names])[codes], clusters


def _natural_order(name: str) -> tuple[list[tuple[int, float, str]], str]:
    """'type 2' before 'type 10'."""
    parts = re.findall(r"((?:^-)?[0-9]+(?:\.[0-9]+)?)|([^0-9]+)", name)
    return [(0, float(n), "") if n else (1, 0.0, word.casefold()) for n, word in parts], name
