"""Colour casts: a veil of colour, or a wrong white balance.

A class may have a colour of its own, but its photographs' darkest and brightest values are still
black and white, or else scattered. Under a cast they pile up at another colour.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from fcl_ext._images.steps import Levels, Stretch
from fcl_ext.diagnosis.ties.looks import Look
from fcl_ext.diagnosis.ties.proof import Shortcut, Trait, best_pile
from fcl_ext.diagnosis.ties.survey import Survey

# Any wider, and the greens and browns of a class of frogs would make a pile.
_RADII = (2, 5, 10, 18)
# In levels of a byte: how far the pile must be from black or white, and a photo's least range.
_LEAST_SHIFT, _LEAST_RANGE = 5, 96
_LEAST_VARIETY = 4.5


class _Cast(Trait):
    """``ends`` are the columns of the darkest values, of the brightest, or both."""

    least, is_of_scene = 0.12, True
    explained_by = ("greyscale", "bars", "border", "corners", "size", "sharpness", "compression")

    def __init__(self, looks: Sequence[Look], ends: slice) -> None:
        self.looks, extremes = looks, np.array([look.extremes for look in looks])
        self.margins = np.concatenate([extremes[:, 0], 255 - extremes[:, 1]], 1).astype(np.float32)
        self.points, self.ends = self.margins[:, ends].copy(), ends
        # A piece of sky or wall has one colour by nature.
        self.points[np.ptp(extremes, axis=1).max(1) < _LEAST_RANGE] = np.nan

    def learn(self, own: np.ndarray, rest: np.ndarray) -> np.ndarray | None:
        pile = best_pile(self.points, own, rest, _RADII, 8)
        if pile is None:
            return None
        shift = self._level(pile & own) - self._level(rest)
        return pile if shift[self.ends].max() >= _LEAST_SHIFT else None

    def _level(self, rows: np.ndarray) -> np.ndarray:
        """Where all but a tenth of these images stop."""
        return np.sort(self.margins[rows], 0)[rows.sum() // 10]

    def carriers(self, own: np.ndarray, rest: np.ndarray) -> np.ndarray | None:
        """Not every photo reaches the pile, but none goes past it."""
        if (pile := self.learn(own, rest)) is None:
            return None
        within = (self.margins >= self._level(pile & own) - _LEAST_SHIFT / 2).all(1)
        return pile | within

    def _is_varied(self, carriers: np.ndarray, level: np.ndarray) -> bool:
        """Pieces of one scene share its colours, which mix along a line. Photos differ every way.

        Drawings do not, but theirs is the very same backdrop.
        """
        exact = (np.abs(self.margins[carriers] - level) <= 1).mean(0) > 0.7
        rows = np.flatnonzero(carriers).tolist()
        means = np.array([self.looks[row].squares["whole"].mean((0, 1)) for row in rows])
        hues = means[:, ::2] - means[:, 1:2]
        spread = np.linalg.svd(hues - hues.mean(0), compute_uv=False)[-1] / len(rows) ** 0.5
        return bool(spread >= _LEAST_VARIETY or exact[level >= _LEAST_SHIFT].any())

    def shortcut(self, carriers: np.ndarray, rest: np.ndarray) -> Shortcut | None:
        own, usual = self._level(carriers), self._level(rest)
        if not self._is_varied(carriers, own):
            return None
        channel = int((own - usual).argmax()) % 3
        ranges = [f"{m[channel] / 255:.0%} to {1 - m[3 + channel] / 255:.0%}" for m in (own, usual)]
        name = (
            f"{('red', 'green', 'blue')[channel]} "
            if np.ptp(own.reshape(2, 3), axis=1).any()
            else ""
        )
        text = f"has a colour cast: its {name}values run from {ranges[0]}, and the others' from "
        give = Levels(own[:3].tolist(), (255 - own[3:]).tolist())
        return Shortcut("cast", text + ranges[1], [give], [Stretch()], removes=True)


class _Bound(_Cast):
    """Where few photos reach black or white, nothing piles up. Still none of the class passes."""

    least = 0.9

    def learn(self, own: np.ndarray, rest: np.ndarray) -> np.ndarray | None:
        ordered = np.sort(self.margins[own], 0)
        level, near, far = ordered[[len(ordered) // 30, len(ordered) // 5, -len(ordered) // 5]]
        # A dim class thins out towards its level, where a cast cuts it off.
        is_edge = (near - level <= np.maximum((far - near) / 3, _LEAST_SHIFT)) & (
            level >= _LEAST_SHIFT
        )
        within = (self.margins >= level - _LEAST_SHIFT / 2)[:, is_edge].all(1)
        return within & ~np.isnan(self.points[:, 0]) if is_edge.any() else None


def cast_traits(survey: Survey) -> Iterator[Trait]:
    yield from (_Cast(survey.looks, ends) for ends in (slice(6), slice(3), slice(3, 6)))
    yield _Bound(survey.looks, slice(6))
