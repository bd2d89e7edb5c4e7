"""One data set's planted and clean cases, each judged by the diagnosis and by its rival."""

import warnings
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import product
from typing import Any

import numpy as np
from PIL import Image
from torch import Tensor

from benchmarks.diagnosis import rival
from benchmarks.diagnosis.collecting import MARKED, STORED, STRENGTHS, collect, jittered, saved
from benchmarks.diagnosis.photos import Encode, predicted
from fcl_ext.diagnosis.ties import Ties, find_ties
from fcl_ext.diagnosis.ties.looks import Look, glance_at, looks_of, step_of
from fcl_ext.diagnosis.ties.survey import Survey

TRAINED, TESTED, COSTLY = 1200, 800, 0.02
EVERY, ONE, HALF, THIRD = "every class", "one class", "half of a class", "a third of a class"
CLEAN_SIZES, FAMILIES = (256, 600, TRAINED), (5, 20, 40)
# False alarms at lower seeds led to changes of the rules, so those would flatter them.
_FIRST_SEED = 20
_EACH = {EVERY: 1, ONE: 1, HALF: 2, THIRD: 3}

Case = dict[str, Any]


class Bench:
    """The first rows train and the others test. ``quality`` is that of the set's JPEGs, if any."""

    def __init__(
        self, images: list[Image.Image], names: np.ndarray, quality: int | None, encode: Encode
    ) -> None:
        self.images, self.labels = images, np.unique(names, return_inverse=True)[1]
        self.quality, self.encode, self.side = quality, encode, min(*images[0].size, 64)
        self.looks, self.features = self._looks(images), encode(images)
        self.measured = cache(lambda row: rival.measure(images[row]))
        self.accuracy = self._accuracy(self.features)

    def cases(self, turn: int, is_wide: bool) -> Iterator[tuple[str, Callable[[], Case]]]:
        """The extents take turns, and so do the data sets at the strengths that seldom cost."""
        for look, (kind, strength) in enumerate(product(MARKED + STORED, STRENGTHS)):
            if strength < 0.5 and look % 3 != turn:
                continue
            if kind == "greyscale" and (strength < 1 or not self.quality):
                continue
            extents = [(ONE, HALF, THIRD)[(look // 3 + turn) % 3]]
            # A part of a class costs most among few classes, so the photos take all at its worst.
            if strength == 1 and is_wide:
                extents = [ONE, HALF, THIRD]
            if kind in MARKED and strength >= 0.25 and look % 3 == turn:
                extents.append(EVERY)
            for extent in extents:
                yield (
                    f"{kind} {strength} {extent}",
                    partial(self.planted, kind, strength, extent, look),
                )
        for seed, (size, _) in enumerate(product(CLEAN_SIZES, range(6)), _FIRST_SEED):
            yield f"clean {seed}", partial(self.clean, size, seed)
        for seed, (families, _) in enumerate(product(FAMILIES, range(5)), _FIRST_SEED):
            yield f"copies {seed}", partial(self.copies, families, seed)

    def planted(self, kind: str, strength: float, extent: str, look: int) -> Case:
        random, target = np.random.default_rng(look), look // 2 % (self.labels.max() + 1)
        looks = self.labels.copy() if extent == EVERY else np.where(self.labels == target, 0, -1)
        looks[np.arange(len(looks)) % _EACH[extent] > 0] = -1
        random.shuffle(looks[TRAINED:])
        rows = np.flatnonzero(looks >= 0).tolist()
        new = [
            collect(self.images[row], kind, strength, look + int(looks[row]), row) for row in rows
        ]
        new = new if kind == "compressed" else list(map(self._saved, new))
        features = self.features.clone()
        features[rows] = self.encode(new)
        cost = self.accuracy - self._accuracy(features)
        changed = {row: image for row, image in zip(rows, new, strict=True) if row < TRAINED}
        survey = self._survey(np.arange(TRAINED), changed)
        ties = find_ties(survey).proved
        own = [tie for tie in ties if extent == EVERY or tie.label == target]
        case = {"kind": kind, "strength": strength, "extent": extent, "cost": cost}
        case |= {"named": sorted({tie.kind for tie in own}), "other_class": len(own) < len(ties)}
        if cost >= COSTLY:
            datalab, flagged = self._rival(np.arange(TRAINED), changed)
            found = bool(flagged) if extent == EVERY else target in flagged
            case |= {"datalab": datalab, "cleanvision": found}
        if look % 5 == 4:
            random.shuffle(survey.labels)
            case["shuffled"] = bool(find_ties(survey).proved)
        return case

    def clean(self, size: int, seed: int) -> Case:
        """Every other sample is of two classes alone, where nothing else is typical."""
        random = np.random.default_rng(seed)
        rows = random.permutation(len(self.images))
        if seed % 2:
            rows = rows[np.isin(self.labels[rows], random.permutation(self.labels.max() + 1)[:2])]
        return self._alarms("clean", rows[:size], {})

    def copies(self, families: int, seed: int) -> Case:
        rows = np.flatnonzero(self.labels[:TRAINED] == seed % (self.labels.max() + 1)).tolist()
        sources = np.random.default_rng(seed).permutation(rows)[np.arange(len(rows)) % families]
        new = (
            jittered(self.images[own], row + TRAINED * seed)
            for own, row in zip(sources, rows, strict=True)
        )
        changed = dict(zip(rows, map(self._saved, new), strict=True))
        return self._alarms("copies", np.arange(TRAINED), changed)

    def _alarms(self, name: str, rows: np.ndarray, changed: dict[int, Image.Image]) -> Case:
        survey = self._survey(rows, changed)
        ties: Ties = find_ties(survey)
        datalab, flagged = self._rival(rows, changed)
        grouped = np.bincount(survey.families.copies)[survey.families.copies] > 1
        return {
            "null": name,
            "named": sorted({tie.kind for tie in ties.proved}),
            "suspected": bool(ties.suspected),
            "grouped": float(grouped[list(changed) or slice(None)].mean()),
            "datalab": datalab,
            "cleanvision": bool(flagged),
        }

    def _saved(self, image: Image.Image) -> Image.Image:
        return saved(image.convert("RGB"), self.quality) if self.quality else image.convert("RGB")

    def _looks(self, images: list[Image.Image]) -> list[Look]:
        chunks = (images[start : start + 32] for start in range(0, len(images), 32))
        glances = (
            [glance_at(i.convert("RGB"), self.side, step_of(i)) for i in own] for own in chunks
        )
        return [look for own in glances for look in looks_of(own)]

    def _survey(self, rows: np.ndarray, changed: dict[int, Image.Image]) -> Survey:
        new = dict(zip(changed, self._looks(list(changed.values())), strict=True))
        images = [changed.get(row, self.images[row]) for row in rows]
        looks = [new.get(row, self.looks[row]) for row in rows]
        return Survey.of(looks, self.labels[rows], lambda at: images[at].convert("RGB"))

    def _rival(self, rows: np.ndarray, changed: dict[int, Image.Image]) -> tuple[bool, list[int]]:
        own = [
            rival.measure(changed[row]) if row in changed else self.measured(row) for row in rows
        ]
        # Its classifier divides by zero where a score never varies.
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return rival.judge(own, self.labels[rows])

    def _accuracy(self, features: Tensor) -> float:
        guesses = predicted(features[:TRAINED], self.labels[:TRAINED], features[TRAINED:])
        return float((guesses == self.labels[TRAINED:]).mean())
