"""What ties a class to how it was collected. proof.py has the test that every trait must pass."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from tqdm import tqdm

from fcl_ext._images.repair import Repair
from fcl_ext._pixels.edges import LEAST_SIDE
from fcl_ext.diagnosis.ties.casts import cast_traits
from fcl_ext.diagnosis.ties.fills import fill_traits
from fcl_ext.diagnosis.ties.marks import mark_traits
from fcl_ext.diagnosis.ties.proof import Panel, Tie, Trait
from fcl_ext.diagnosis.ties.storage import storage_traits
from fcl_ext.diagnosis.ties.survey import Survey

# For all classes and traits together; and for one alone, where it leaves a suspicion.
_LEVEL, _SUSPECT = 0.01, 0.002


@dataclass(frozen=True)
class Ties:
    """The classes that were ``searched``, what was ``proved``, and what too few images show."""

    searched: Sequence[int] = ()
    proved: Sequence[Tie] = ()
    suspected: Sequence[Tie] = ()
    repair: Repair = Repair()  # noqa: RUF009


def find_ties(survey: Survey | None) -> Ties:
    if not survey or survey.side < LEAST_SIDE:
        return Ties()
    panel, _ = panels = Panel.of(survey), Panel.of(survey, by_scene=True)
    if not (searched := panel.searched):
        return Ties()
    marks = list(mark_traits(survey, panel))
    traits = [*fill_traits(survey), *storage_traits(survey), *cast_traits(survey)]
    level, ties = _LEVEL / len(searched) / (len(traits) + len(marks)), []
    for label in tqdm(searched, "searching classes", leave=False, disable=None, delay=2):
        found = _proved(panels, traits, label)
        # The anchor that a mark was drawn by shows it on the most images.
        found += sorted(_proved(panels, marks, label), key=lambda pair: -pair[1].share)
        found.sort(key=lambda pair: (pair[1].p_value >= level, bool(pair[0].explained_by)))
        own: list[Tie] = []
        for trait, tie in found:
            own += [tie] * (not any(_explains(survey, other, trait, tie) for other in own))
        ties += own
    ties = _without_mirrors(ties, survey.labels)
    proved = [tie for tie in ties if tie.p_value < level]
    steps = Repair.of(step for tie in proved for step in tie.shortcut.cover).steps
    suspected = [tie for tie in ties if tie.p_value >= level]
    return Ties(searched, proved, suspected, replace(survey.scale, steps=steps))


def _proved(
    panels: Sequence[Panel], traits: Sequence[Trait], label: int
) -> list[tuple[Trait, Tie]]:
    pairs = ((trait, panels[trait.is_of_scene].prove(trait, label)) for trait in traits)
    return [(trait, tie) for trait, tie in pairs if tie and tie.p_value < _SUSPECT]


def _explains(survey: Survey, known: Tie, trait: Trait, tie: Tie) -> bool:
    """Whether it is the same thing seen another way, or a side effect of it."""
    own = tie.carriers & (survey.labels == tie.label)
    if known.shortcut.place and tie.shortcut.place:
        width, height = survey.typical_size(np.flatnonzero(own))
        size = max(64 * width // max(width, height), 2), max(64 * height // max(width, height), 2)
        places = (known.shortcut.place, tie.shortcut.place)
        first, second = (np.asarray(place.layer(size))[..., 3] > 0 for place in places)
        return (first & second).sum() >= 0.3 * min(first.sum(), second.sum())
    is_related = known.kind == tie.kind or known.kind in trait.explained_by
    earlier = known.carriers & (survey.labels == tie.label)
    return is_related and (earlier & own).sum() >= 0.5 * min(earlier.sum(), own.sum())


def _without_mirrors(ties: list[Tie], labels: np.ndarray) -> list[Tie]:
    """If one of two classes is smaller, the other is larger, which is no second finding."""
    kept: list[Tie] = []
    for tie in sorted(ties, key=lambda tie: not tie.shortcut.give):
        named = [other.label for other in kept if other.kind == tie.kind]
        is_relative = tie.kind in ("size", "aspect", "compression", "sharpness")
        kept += [tie] * (not (is_relative and np.isin(labels[tie.rest], named).all()))
    return sorted(kept, key=lambda tie: tie.label)
