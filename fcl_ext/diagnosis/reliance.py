"""Whether an encoder follows what is tied to a class: it is given to others, and taken away."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from scipy.stats import binom
from torch import Tensor

from fcl_ext._images.data.split import UNLABELLED, Split, places_in_class
from fcl_ext._images.probes import fit_linear
from fcl_ext.diagnosis.ties import Tie
from fcl_ext.diagnosis.views import Measure, measure_images

# Every trial costs two passes through the encoder, so many ties share them.
_TRIALS, _MOST_TRIALS_EACH, _LEAST_TRIALS_EACH = 64, 32, 16
_SPARE_EVERY = 4
_FOLLOWED, _LEVEL = 0.2, 0.01


@dataclass(frozen=True)
class Effect:
    """The shares of some images that a linear probe takes for the class, with and without."""

    images: int
    present: float
    absent: float
    p_value: float

    @property
    def size(self) -> float:
        return max(self.present - self.absent, 0.0)


@dataclass(frozen=True)
class Reliance:
    """The effect on the other classes' images, and on the class's own."""

    others: Effect
    members: Effect

    @property
    def value(self) -> float:
        return max(self.others.size, self.members.size)

    @property
    def followed(self) -> bool:
        effects = (self.others, self.members)
        return any(effect.size >= _FOLLOWED and effect.p_value < _LEVEL for effect in effects)


def measure_reliance(
    encoder: Measure, features: Tensor, split: Split, ties: Sequence[Tie], device: torch.device
) -> list[Reliance | None]:
    """``features`` are those of the first rows. A class that has none among them gets None."""
    # The probe never sees the images that are changed.
    spare = places_in_class(split.labels) % _SPARE_EVERY == _SPARE_EVERY - 1
    known = ((split.labels != UNLABELLED) & ~spare)[: len(features)]
    labels = split.labels[: len(features)][known]
    if not ties or len(labels.unique()) < 2:
        return [None] * len(ties)
    probe = fit_linear(features[known], labels, int(split.labels.max()) + 1)
    trials = min(max(_TRIALS // len(ties), _LEAST_TRIALS_EACH), _MOST_TRIALS_EACH)

    def effect(tie: Tie, rows: Tensor, members: Tensor, others: Tensor) -> Effect:
        changed = split[(rows & spare).nonzero()[:trials, 0]]
        donors = (split[own[torch.arange(len(changed)) % len(own)]] for own in (members, others))
        is_member = bool(changed.labels[0] == tie.label)
        taken = []
        for images in tie.with_and_without(changed.pixels, is_member, *(d.pixels for d in donors)):
            (encoded,) = measure_images(replace(changed, stored=images), [encoder], device)
            taken.append(probe(encoded).argmax(1) == tie.label)
        present, absent = taken
        # The sign test, on the images whose prediction changes.
        p_value = binom.cdf(int((absent & ~present).sum()), int((absent != present).sum()), 0.5)
        count = len(changed)
        return Effect(count, int(present.sum()) / count, int(absent.sum()) / count, float(p_value))

    def reliance(tie: Tie) -> Reliance:
        inside = split.labels == tie.label
        donors = [(rows & ~spare).nonzero()[:, 0] for rows in (inside, ~inside)]
        return Reliance(*(effect(tie, rows, *donors) for rows in (~inside, inside)))

    return [reliance(tie) if tie.label in labels else None for tie in ties]
