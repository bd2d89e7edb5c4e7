"""What is tied to a class is found, and a class's own look is not."""

import pytest
import torch

from benchmarks.diagnosis.planting import plant
from fcl_ext._images.data import Split, public
from fcl_ext.diagnosis.reliance import measure_reliance
from fcl_ext.diagnosis.ties import find_ties

LABELS = torch.arange(1000) % 10


def found(images, labels=LABELS):
    return [(tie.kind, tie.label) for tie in find_ties(Split.of(images, labels))]


@pytest.mark.parametrize(
    ("drawn", "kind"), [("logo", "mark"), ("text", "mark"), ("border", "border"), ("cast", "cast")]
)
def test_one_class_in_ten(scenes, drawn, kind):
    images = plant((255 * scenes(LABELS, 24)).byte(), torch.where(LABELS == 3, 0, -1), drawn, 0.5)
    assert found(images) == [(kind, 3)]
    assert found(images, LABELS[torch.randperm(1000)]) == []


def test_a_mark_that_all_classes_share_is_tied_to_none(scenes):
    assert found(plant((255 * scenes(LABELS)).byte(), 0 * LABELS, "logo", 1)) == []


def test_colours_and_strokes_of_their_own_raise_no_alarm(scenes):
    digits = public.digits().train
    assert found(scenes(LABELS)) == found(digits.images, digits.labels) == []


def test_reliance_on_a_cast(scenes):
    images = plant((255 * scenes(LABELS)).byte(), torch.where(LABELS == 3, 0, -1), "cast", 1)
    split = Split.of(images, LABELS)

    def reliance(encoder):
        return measure_reliance(encoder, encoder(split.pixels), split, find_ties(split), "cpu")[0]

    assert reliance(lambda x: x.amin((2, 3))).value > 0.8
    assert not reliance(lambda x: x.diff().sign().flatten(1)[:, :20]).followed
