"""Bars, frames and filled corners in one image: flat colour that ends at a straight line.

A plain backdrop is flat too, but it ends at the subject's own outline.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

SIDES = ("left", "right", "top", "bottom")
GRID = 48
# In levels of a byte. JPEG's ripples beside an edge stay within the first.
_FLAT, _TIP, _SAME = 12, 6, 3
_DEEPEST = 0.3
# The share of a line that must leave the fill's colour at once.
_STRAIGHT = 0.6
_LEAST_CORNER = 0.012


@dataclass(frozen=True)
class Fill:
    """``mask`` ``[GRID, GRID]`` covers the stretched image. Corners have no ``sides``."""

    colour: np.ndarray
    mask: np.ndarray
    sides: tuple[str, ...]


Strips = tuple[np.ndarray, np.ndarray]


def find_outlines(
    strips: Sequence[Strips],
) -> tuple[np.ndarray, list[np.ndarray | None], list[Fill | None]]:
    """Each image's outermost lines, the colour of two flat and opposite ones, and its fill.

    Its strips are ``[width, GRID, 3]`` and ``[height, GRID, 3]``: the lines from side to side.
    """
    edges = np.array([[lines[at] for lines in own for at in (0, -1)] for own in strips])
    ordered, spared = np.sort(edges.astype(np.int16), 2), GRID // 10
    flat = (ordered[:, :, -1 - spared] - ordered[:, :, spared]).max(2) <= _FLAT
    colours = ordered[:, :, GRID // 2]
    paired = flat[:, ::2] & flat[:, 1::2] & (_gaps(colours[:, ::2], colours[:, 1::2]) <= _FLAT)
    backdrops = [
        own[2 * has.argmax()] if has.any() else None
        for own, has in zip(colours, paired, strict=True)
    ]
    tips, beside = (edges[:, 2:, [at, -1 - at]].reshape(-1, 4, 3).astype(np.int16) for at in (0, 2))
    alike = (
        (_gaps(tips[:, :, None], tips[:, None]) <= _TIP) & (_gaps(tips, beside) <= _TIP)[:, None]
    ).sum(2)
    fills: list[Fill | None] = [None] * len(strips)
    for row, (own, backdrop) in enumerate(zip(strips, backdrops, strict=True)):
        if min(map(len, own)) < 16:
            continue
        if backdrop is not None:
            fills[row] = _bars(own, backdrop)
        if not fills[row] and alike[row].max() >= 2:
            fills[row] = _corners(own[1], tips[row, alike[row].argmax()])
    return edges, backdrops, fills


def _bars(strips: Strips, colour: np.ndarray) -> Fill | None:
    """All sides are tried, since two of a frame's may be too thin to be flat."""
    middles = (lines[::way, GRID // 8 : -GRID // 8] for lines in strips for way in (1, -1))
    depths = np.array([_depth(lines, colour) for lines in middles])
    # One straight side may be a horizon.
    if (depths > 0).sum() < 2:
        return None
    left, right, top, bottom = np.ceil(depths * GRID).astype(int)
    mask = np.ones((GRID, GRID), bool)
    mask[top : GRID - bottom, left : GRID - right] = False
    sides = tuple(side for side, depth in zip(SIDES, depths, strict=True) if depth)
    return Fill(colour, mask, sides)


def _gaps(pixels: np.ndarray, colour: np.ndarray) -> np.ndarray:
    red, green, blue = (
        np.abs(pixels[..., at].astype(np.int16) - colour[..., at]) for at in range(3)
    )
    return np.maximum(np.maximum(red, green), blue)


def _depth(lines: np.ndarray, colour: np.ndarray) -> float:
    """The share of the lines, counted from the first, that a bar of that colour takes."""
    gaps = _gaps(lines[: int(_DEEPEST * len(lines)) + 3], colour)
    typical = np.sort(gaps, 1)[:, gaps.shape[1] // 2]
    end = int((typical[:-2] > _SAME + 2 * typical[0]).argmax())
    if not end or typical[0] > _FLAT:
        return 0.0
    after = end + (2 if len(lines) >= 96 else 1)
    off = gaps > max(typical[after] / 3, _SAME)
    is_straight = off[after].mean() - off[max(end - 2, 0)].mean() >= _STRAIGHT
    return end / len(lines) if is_straight else 0.0


def _corners(lines: np.ndarray, colour: np.ndarray) -> Fill | None:
    """As a rotation leaves them: at least two, each cut off by a slanted line."""
    filled = _gaps(lines[np.arange(1, 2 * GRID, 2) * len(lines) // (2 * GRID)], colour) <= _FLAT
    flips = [np.s_[::down, ::across] for down in (1, -1) for across in (1, -1)]
    within, starts, ends = _slants()
    # Sums along each line, so that a slant costs one look-up a line.
    sums = np.zeros((GRID, GRID + 1, 4), np.int16)
    sums[:, 1:] = np.stack([filled[flip] for flip in flips], 2).cumsum(1)
    rows, flat = np.arange(GRID), sums.reshape(-1, 4)
    # With the lines first, NumPy adds long runs and not four numbers at a time.
    places = (own.T + (GRID + 1) * rows[:, None] for own in (within, starts, ends))
    inner, near, far = (flat.take(own, 0).sum(0) for own in places)
    inner, outer = inner / within.sum(1)[:, None], (far - near) / (ends - starts).sum(1)[:, None]
    fits = np.where((inner >= 0.95) & (outer <= 0.2), inner - outer, 0)
    if (fits.max(0) > 0).sum() < 2:
        return None
    mask = np.zeros((GRID, GRID), bool)
    for flip, own in zip(flips, fits.T, strict=True):
        if own.any():
            mask[flip] |= rows < starts[own.argmax(), :, None]
    return Fill(colour, mask, ())


@cache
def _slants() -> np.ndarray:
    """For lines across the top left corner: the pixels in each row up to the line, and up to the
    start and the end of a strip beyond it.
    """
    down, across = np.indices((GRID, GRID)) + 0.5
    angles = np.radians(np.arange(9, 82, 6))[:, None, None, None]
    past = np.cos(angles) * across + np.sin(angles) * down - np.arange(2, 30, 1.5)[:, None, None]
    lengths = np.array([(past < gap).sum(3).reshape(-1, GRID) for gap in (0, 1.5, 3)])
    areas = lengths[0].sum(1) / GRID**2
    return lengths[:, (areas >= _LEAST_CORNER) & (areas <= 0.35)]
