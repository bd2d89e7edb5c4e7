"""The one test of a shortcut: it predicts a class on held-out images, and can be given to any.

Real classes differ under any test, so a p-value alone is no evidence. A trait must also be on a
good share of the class, and be rare elsewhere.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import betaln

from fcl_ext._images.data.split import UNLABELLED
from fcl_ext._images.steps import Change, Overlay, Step
from fcl_ext.diagnosis.ties.survey import Survey

LEAST_MEMBERS = 16
# The class has it this many times as often as the others, or by this much more often.
_RATIO, _LEAD = 10, 0.6


@dataclass(frozen=True)
class Shortcut:
    """``text`` goes on from the class's name. ``give`` puts it on an image that lacks it.

    ``cover`` leaves images with and without it alike, and ``removes`` says that it does so by
    taking it away. ``place`` shows where it lies.
    """

    kind: str
    text: str
    give: Sequence[Change]
    cover: Sequence[Step]
    removes: bool = False
    place: Overlay | None = None


class Trait(ABC):
    """Something that an image has or lacks, and that says nothing about its subject.

    All masks go by the survey's rows.

    Attributes:
        least: The share of the class that must have it.
        is_relative: Whether it only stands out beside other images, as a size does.
        is_of_scene: Whether it is measured on the scene's own colours or detail, which all
            photos of one scene share.
        explained_by: Kinds of finding that bring it with them.
    """

    least = 0.2
    is_relative = is_of_scene = False
    explained_by: Sequence[str] = ()

    @abstractmethod
    def learn(self, own: np.ndarray, rest: np.ndarray) -> np.ndarray | None:
        """Which images have it, by a rule that is chosen on these members and others alone."""

    @abstractmethod
    def shortcut(self, carriers: np.ndarray, rest: np.ndarray) -> Shortcut | None:
        """None where a closer look shows it to be the subject's own."""

    def carriers(self, own: np.ndarray, rest: np.ndarray) -> np.ndarray | None:
        """The images to list, once it is proved."""
        return self.learn(own, rest)


@dataclass(frozen=True)
class Tie:
    """``carriers`` are all the images that have it, and ``rest`` those it was compared with.

    The shares are those of held-out images, of the class and of the rest.
    """

    label: int
    shortcut: Shortcut
    p_value: float
    share: float
    others_share: float
    carriers: np.ndarray
    rest: np.ndarray

    @property
    def kind(self) -> str:
        return self.shortcut.kind


@dataclass(frozen=True)
class Panel:
    """One image of each family in each class is ``counted``. No family lies in both halves."""

    labels: np.ndarray
    counted: np.ndarray
    half: np.ndarray

    @staticmethod
    def of(survey: Survey, by_scene: bool = False) -> "Panel":
        labels = survey.labels
        families = (survey.families.scenes if by_scene else survey.families.ids)[: len(labels)]
        counted = np.zeros(len(labels), bool)
        counted[np.unique(np.stack([families, labels]), axis=1, return_index=True)[1]] = True
        counted &= labels != UNLABELLED
        sides: dict[int, bool] = {}
        lead = np.zeros(labels.max() + 1, int)
        for family, label in zip(families[counted], labels[counted], strict=True):
            lead[label] += 1 if sides.setdefault(family, lead[label] <= 0) else -1
        return Panel(labels, counted, np.array([sides.get(own, False) for own in families]))

    @property
    def searched(self) -> list[int]:
        """The classes with enough families, if there are as many others to compare with."""
        counts = np.bincount(self.labels[self.counted])
        return np.flatnonzero(np.minimum(counts, counts.sum() - counts) >= LEAST_MEMBERS).tolist()

    def prove(self, trait: Trait, label: int) -> Tie | None:
        """Each half of the families chooses the rule, and the other is counted to test it."""
        own, others = (self.counted & rows for rows in (self.labels == label, self.labels != label))
        held, rest, tables = np.zeros_like(own), np.zeros_like(own), []
        for fitted in (self.half, ~self.half):
            if not ((own & fitted).any() and (others & fitted).any()):
                return None
            has = trait.learn(own & fitted, others & fitted)
            has = np.zeros_like(own) if has is None else has
            tested = others & ~fitted & ~self._sharing(trait, has, own, fitted)
            held, rest = held | has & ~fitted, rest | tested
            tables.append((has[own & ~fitted], has[tested]))
        if rest.sum() < LEAST_MEMBERS:
            return None
        share, usual = held[own].mean(), held[rest].mean()
        if share < trait.least or not (share >= _RATIO * usual or share - usual >= _LEAD):
            return None
        p_value = min(2 * min(_fisher(*table) for table in tables), 1)
        carriers = trait.carriers(own, others)
        if carriers is None or not ((carriers & own).any() and (rest & ~carriers).any()):
            return None
        if not (shortcut := trait.shortcut(carriers & own, rest & ~carriers)):
            return None
        return Tie(label, shortcut, float(p_value), float(share), float(usual), carriers, rest)

    def _sharing(
        self, trait: Trait, has: np.ndarray, own: np.ndarray, fitted: np.ndarray
    ) -> np.ndarray:
        """The classes that have it too, as when several come from one source."""
        rows, count = self.counted & fitted, self.labels.max() + 1
        carriers, sizes = (np.bincount(self.labels[r], minlength=count) for r in (rows & has, rows))
        least = 0.75 if trait.is_relative else max(has[own & fitted].mean() / 2, trait.least)
        return (carriers >= np.maximum(least * sizes, 2))[self.labels]


def _fisher(members: np.ndarray, others: np.ndarray) -> float:
    """The chance that so many of those that have it are members. scipy.stats is slow to import."""

    def ways(count: int, chosen: np.ndarray) -> np.ndarray:
        return -np.log(count + 1) - betaln(count - chosen + 1, chosen + 1)

    total = members.sum() + others.sum()
    hits = np.arange(members.sum(), min(len(members), total) + 1)
    each = ways(len(members), hits) + ways(len(others), total - hits)
    return float(np.exp(each - ways(len(members) + len(others), total)).sum())


def best_pile(
    points: np.ndarray, own: np.ndarray, rest: np.ndarray, radii: Sequence[float], cost: float
) -> np.ndarray | None:
    """The images near that member's point which most members and fewest others are near.

    An image whose point is NaN is near none. ``cost`` weighs the others against the members.
    """
    centres = points[own & ~np.isnan(points[:, 0])][:48]
    if not len(centres):
        return None
    gaps = np.abs(points[:, 0] - centres[:, :1])
    for column in range(1, points.shape[1]):
        np.maximum(gaps, np.abs(points[:, column] - centres[:, column, None]), out=gaps)
    weights = (own / own.sum() - cost * rest / rest.sum()).astype(np.float32)
    gains = [(gaps <= radius).astype(np.float32) @ weights for radius in radii]
    radius, centre = divmod(int(np.argmax(gains)), len(centres))
    return gaps[centre] <= radii[radius]
