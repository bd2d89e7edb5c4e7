"""Marks, borders and colour casts that are tied to a class."""

import torch

from fcl_ext._images.data.split import UNLABELLED, Split, places_in_class
from fcl_ext._pixels.edges import LEAST_SIDE
from fcl_ext.diagnosis.casts import Cast, find_casts
from fcl_ext.diagnosis.marks import Mark, find_marks

LEAST_MEMBERS = 16
# For all classes together.
_LEVEL = 0.01

Tie = Mark | Cast


def searched_labels(split: Split) -> list[int]:
    """The classes with enough images, if there are two to compare."""
    counts = split.labels[split.labels != UNLABELLED].bincount()
    labels = (counts >= LEAST_MEMBERS).nonzero()[:, 0].tolist()
    return labels if len(labels) > 1 and min(split.input_shape[1:], default=0) >= LEAST_SIDE else []


def find_ties(split: Split) -> list[Tie]:
    """The split must be in random order."""
    if not (labels := searched_labels(split)):
        return []
    half, level = places_in_class(split.labels) % 2 == 0, _LEVEL / len(labels)
    marks = [mark for mark in find_marks(split, labels, half) if mark.p_value < level]
    # A mark's own ink may be what the other classes never reach, so casts are sought around it.
    marked = torch.zeros(split.input_shape[1:], dtype=torch.bool)
    for mark in marks:
        marked |= mark.region
    casts = find_casts(split, labels, half, marked)
    return [*marks, *(cast for cast in casts if cast.p_value < level)]
