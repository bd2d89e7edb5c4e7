"""How a class was stored: its size, aspect, colour, compression and sharpness."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress
from operator import attrgetter

import numpy as np

from fcl_ext._images.steps import Compress, Grey, Reshape, Soften, Step
from fcl_ext.diagnosis.ties.looks import Look, glance_at, looks_of, quality_of
from fcl_ext.diagnosis.ties.proof import Shortcut, Trait, best_pile
from fcl_ext.diagnosis.ties.survey import Survey

# How far from the others' median an image must be to stand out, in octaves: of its side, its
# aspect, JPEG's step, and the share of fine detail.
_SIZE_GAP, _ASPECT_GAP, _STEP_GAP, _SHARPNESS_GAP = 0.5, 0.35, 0.75, 0.4
_BLOCKS_GAP, _BANDING_GAP = 0.2, 0.025
_QUALITIES = (50, 30, 20, 15, 10, 7, 5)
_FACTORS = (1.25, 1.5, 2, 2.5, 3, 4, 6, 8)
_TRIED = 12
# Where so many images are grey or of one size, it is the others that stand out.
_MOST = 0.7
_FILLS = ("bars", "border", "corners")

Describe = Callable[[np.ndarray, np.ndarray], Shortcut]


@dataclass(frozen=True)
class _Given(Trait):
    has: np.ndarray
    describe: Describe
    explained_by: Sequence[str] = ()

    def learn(self, own: np.ndarray, rest: np.ndarray) -> np.ndarray | None:
        return self.has

    def shortcut(self, carriers: np.ndarray, rest: np.ndarray) -> Shortcut:
        return self.describe(carriers, rest)


@dataclass(frozen=True)
class _High(Trait):
    """A value above a level, which lies at least ``gap`` above the others' median."""

    values: np.ndarray
    gap: float
    describe: Describe
    explained_by: Sequence[str] = ()
    is_of_scene: bool = False
    is_relative = True

    def learn(self, own: np.ndarray, rest: np.ndarray) -> np.ndarray | None:
        members, others = np.sort(self.values[own]), np.sort(self.values[rest])
        floor = others[len(others) // 2] + self.gap
        if not len(levels := members[members >= floor]):
            return None
        above = [1 - np.searchsorted(each, levels) / len(each) for each in (members, others)]
        level = levels[(above[0] - 2 * above[1]).argmax()]
        # Half way down to where the others begin.
        below = np.quantile(others[others < level], 0.98)
        return self.values >= max((level + below) / 2, floor)

    def shortcut(self, carriers: np.ndarray, rest: np.ndarray) -> Shortcut:
        return self.describe(carriers, rest)


class _OneSize(Trait):
    is_relative = True
    explained_by = ("aspect",)

    def __init__(self, stored: "_Stored") -> None:
        self.stored = stored

    def learn(self, own: np.ndarray, rest: np.ndarray) -> np.ndarray | None:
        return best_pile(self.stored.sizes, own, rest, [0], 1)

    def shortcut(self, carriers: np.ndarray, rest: np.ndarray) -> Shortcut:
        return self.stored.of_size(carriers, rest)


class _Stored:
    def __init__(self, survey: Survey) -> None:
        self.survey, looks = survey, survey.looks
        self.sizes = np.array([look.size for look in looks], np.float32)
        self.pixels, self.aspects = self.sizes.prod(1), self.sizes[:, 0] / self.sizes[:, 1]
        self.steps, self.blocks, self.banding, self.sharpness, self.is_grey = (
            np.array([getattr(look, name) for look in looks])
            for name in ("step", "blocks", "banding", "sharpness", "is_grey")
        )

    def commonest(self, rows: np.ndarray) -> np.ndarray:
        """The images that have the commonest size among those rows."""
        sizes, counts = np.unique(self.sizes[rows], axis=0, return_counts=True)
        return (self.sizes == sizes[counts.argmax()]).all(1)

    def size(self, rows: np.ndarray) -> tuple[str, Reshape]:
        if (same := self.commonest(rows))[rows].mean() >= _MOST:
            width, height = map(int, self.sizes[same][0])
            return f"at one size, {width} × {height} pixels", Reshape(
                width / height, width * height
            )
        pixels, aspect = np.median(self.pixels[rows]), np.median(self.aspects[rows])
        width, height = (round(float(own) ** 0.5) for own in (pixels * aspect, pixels / aspect))
        return f"at about {width} × {height} pixels", Reshape(0, width * height)

    def saved(self, small: np.ndarray, large: np.ndarray) -> list[Step]:
        """Shrinking wipes out a JPEG's flaws, which images that were saved small still have."""
        step = float(np.median(self.steps[small]))
        is_smaller = np.median(self.pixels[small]) < np.median(self.pixels[large])
        return [Compress(quality_of(step))] if is_smaller and step > 1 else []

    def of_size(self, carriers: np.ndarray, rest: np.ndarray) -> Shortcut:
        (words, own), (usual_words, usual) = self.size(carriers), self.size(rest)
        gap = np.log2(own.pixels / usual.pixels) / 2
        way = "smaller, " if gap <= -_SIZE_GAP else "larger, " if gap >= _SIZE_GAP else ""
        text = f"is stored {way}{words}, and the others {usual_words}"
        if gap >= _SIZE_GAP or (usual.aspect and not own.aspect and gap > -_SIZE_GAP):
            return Shortcut("size", text, [], [usual, *self.saved(rest, carriers)])
        steps = [own, *self.saved(carriers, rest)]
        return Shortcut("size", text, steps, steps)

    def of_aspect(self, carriers: np.ndarray, rest: np.ndarray) -> Shortcut:
        own, usual = (float(np.median(self.aspects[rows])) for rows in (carriers, rest))
        text = f"has {'wider' if own > usual else 'taller'} images: their width is typically "
        text += f"{own:.2f} times their height, and the others' {usual:.2f} times"
        return Shortcut("aspect", text, [Reshape(own)], [Reshape(float(np.median(self.aspects)))])

    def of_grey(self, *_: np.ndarray) -> Shortcut:
        return Shortcut("greyscale", "is in greyscale", [Grey()], [Grey()])

    def of_colour(self, *_: np.ndarray) -> Shortcut:
        return Shortcut("greyscale", "has colour, where the others are in greyscale", [], [Grey()])

    def of_steps(self, carriers: np.ndarray, rest: np.ndarray) -> Shortcut:
        own, usual = (float(np.median(self.steps[rows])) for rows in (carriers, rest))
        words = [
            f"JPEG quality {quality_of(step)}" if step > 1 else "no JPEG" for step in (own, usual)
        ]
        text = f"is compressed {'harder' if own > usual else 'less'}: it is typically {words[0]}, "
        cover = [Compress(quality_of(max(own, usual)))]
        text += f"and the others {words[1]}"
        return Shortcut("compression", text, cover if own > usual else [], cover)

    def of_flaws(self, name: str, carriers: np.ndarray, rest: np.ndarray) -> Shortcut:
        trials = [Compress(quality) for quality in _QUALITIES]
        step = trials[self._matching(trials, attrgetter(name), carriers, rest)]
        text = f"shows the flaws of a hard compression, like JPEG at quality {step.quality}"
        return Shortcut("compression", text, [step], [step])

    def of_sharpness(self, carriers: np.ndarray, rest: np.ndarray) -> Shortcut:
        is_soft = np.median(self.sharpness[carriers]) < np.median(self.sharpness[rest])
        soft, sharp = (carriers, rest) if is_soft else (rest, carriers)
        trials = [Soften(factor) for factor in _FACTORS]
        step = trials[self._matching(trials, attrgetter("sharpness"), soft, sharp)]
        text = "is blurrier, as if it" if is_soft else "is sharper, as if the others"
        text += f" had been enlarged {step.factor:g} times"
        # What is soft already gets softer, so it takes more to make all alike.
        return Shortcut("sharpness", text, [step] if is_soft else [], [Soften(1.5 * step.factor)])

    def _matching(
        self,
        trials: Sequence[Step],
        measure: Callable[[Look], float],
        carriers: np.ndarray,
        rest: np.ndarray,
    ) -> int:
        """Which step makes other images measure as the carriers do."""
        images = [self.survey.original(row) for row in np.flatnonzero(rest)[:_TRIED]]
        images = [image.reduce(max(min(image.size) // 256, 1)) for image in images]
        target = np.median(list(map(measure, compress(self.survey.looks, carriers))))
        glances = ([glance_at(step(image), 8) for image in images] for step in trials)
        given = [list(map(measure, looks_of(own))) for own in glances]
        # A measure levels off, so the mildest step that comes near is taken.
        gaps = np.abs(np.median(given, 1) - target)
        return int((gaps <= gaps.min() + 0.1 * np.ptp(gaps)).argmax())


def storage_traits(survey: Survey) -> Iterator[Trait]:
    """Those that are a loss come first. Their opposites cannot be given to an image."""
    own, in_pixels = _Stored(survey), partial(_High, is_of_scene=True)
    sides, aspects, steps = np.log2(own.pixels) / 2, np.log2(own.aspects), np.log2(own.steps)
    if own.is_grey.mean() < _MOST:
        yield _Given(own.is_grey, own.of_grey)
    else:
        yield _Given(~own.is_grey, own.of_colour, ("mark", "cast", *_FILLS))
    yield _High(-sides, _SIZE_GAP, own.of_size)
    yield _High(aspects, _ASPECT_GAP, own.of_aspect)
    yield _High(steps, _STEP_GAP, own.of_steps)
    yield in_pixels(
        own.banding, _BANDING_GAP, partial(own.of_flaws, "banding"), ("size", "mark", *_FILLS)
    )
    yield in_pixels(own.blocks, _BLOCKS_GAP, partial(own.of_flaws, "blocks"), ("size", *_FILLS))
    yield in_pixels(-own.sharpness, _SHARPNESS_GAP, own.of_sharpness, ("size", "compression"))
    yield _High(sides, _SIZE_GAP, own.of_size)
    yield _High(-aspects, _ASPECT_GAP, own.of_aspect)
    yield _High(-steps, _STEP_GAP, own.of_steps)
    yield in_pixels(
        own.sharpness, _SHARPNESS_GAP, own.of_sharpness, ("size", "compression", "mark", *_FILLS)
    )
    usual = own.commonest(np.ones(len(sides), bool))
    yield _OneSize(own) if usual.mean() < _MOST else _Given(~usual, own.of_size, ("aspect",))
