"""What is measured of each whole image as it is stored, before any crop or resize."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from PIL import Image
from scipy.ndimage import uniform_filter1d

from fcl_ext._images.anchors import squares
from fcl_ext.diagnosis.ties.outlines import GRID, Fill, find_outlines

# A JPEG up to twice this side is decoded in full, so that its grid of blocks shows.
NATIVE_SIDE = 256
LARGEST_SIDE = 96
_PATCH = 128
# JPEG rounds a block's mean hue to multiples of these, at qualities from 5 to 20.
_HUE_STEPS = np.array([(17 * (5000 // quality) + 50) // 100 / 8 for quality in range(5, 21)])
_HUES = np.arange(256) - 128
# Hues near grey are common in any photo.
_LATTICES = np.cos(2 * np.pi * _HUES / _HUE_STEPS[:, None]) * (np.abs(_HUES) > 3)
# The mean of the first three by three of the standard's steps for luminance, at quality 50. The
# others reach their limit of 255 at low qualities.
_USUAL_STEP = 118 / 9
# Among fewer pixels, the subject decides how sharp they look.
_LEAST_PATCH = 24
_STRAYS = 0.003


@dataclass(frozen=True)
class Look:
    """``step`` is JPEG's mean step of rounding, or 1. ``squares`` has the image under each anchor.

    ``outline`` ``[4, samples, 3]`` is the outermost pixels, and ``backdrop`` their colour where
    two opposite sides are flat. ``extremes`` ``[2, 3]`` are the darkest and brightest values.
    """

    size: tuple[int, int]
    step: float
    blocks: float
    banding: float
    sharpness: float
    is_grey: bool
    extremes: np.ndarray
    outline: np.ndarray
    backdrop: np.ndarray | None
    fill: Fill | None
    squares: dict[str, np.ndarray]


def step_of(image: Image.Image) -> float:
    if not (tables := getattr(image, "quantization", None)):
        return 1.0
    table = next(iter(tables.values()))
    return sum([*table[:3], *table[8:11], *table[16:19]]) / 9


def quality_of(step: float) -> int:
    """On libjpeg's scale."""
    scale = 100 * step / _USUAL_STEP
    return int(np.clip(round(100 - scale / 2 if scale <= 100 else 5000 / scale), 1, 100))


@dataclass(frozen=True)
class Glance:
    """The pieces of an image that are measured, which is far quicker for many at once.

    ``patch`` is the green of its middle, pixel for pixel. ``strips`` are a few whole columns and
    rows. ``counts`` are histograms of red, green, blue and the two hues.
    """

    size: tuple[int, int]
    step: float
    squares: dict[str, np.ndarray]
    patch: np.ndarray
    strips: tuple[np.ndarray, np.ndarray]
    counts: list[int]


def glance_at(
    image: Image.Image, side: int, step: float = 1.0, stored: tuple[int, int] | None = None
) -> Glance:
    """Takes RGB. ``stored`` is its size, if it has been reduced since."""
    (width, height), nearest = image.size, Image.Resampling.NEAREST
    left, top = (max(own - _PATCH, 0) // 16 * 8 for own in image.size)
    patch = image.crop((left, top, min(left + _PATCH, width), min(top + _PATCH, height)))
    columns, rows = (image.resize(size, nearest) for size in ((GRID, height), (width, GRID)))
    return Glance(
        stored or image.size,
        step,
        squares(image, side),
        np.asarray(patch.getchannel("G")),
        (np.asarray(rows).swapaxes(0, 1), np.asarray(columns)),
        columns.histogram() + columns.convert("YCbCr").histogram()[256:],
    )


def looks_of(glances: Sequence[Glance]) -> list[Look]:
    if not glances:
        return []
    counts = np.array([glance.counts for glance in glances]).reshape(-1, 5, 256)
    below = counts[:, :3].cumsum(2) / counts[:, :1].sum(2, keepdims=True)
    extremes = np.stack([(below < share).sum(2) for share in (_STRAYS, 1 - _STRAYS)], 1)
    hues = counts[:, 3] + counts[:, 4]
    is_grey, banding = hues[:, 126:130].sum(1) > 0.99 * hues.sum(1), _banding(counts[:, 3:])
    blocks, sharpness = np.zeros((2, len(glances)))
    for shape in {glance.patch.shape for glance in glances}:
        rows = [row for row, glance in enumerate(glances) if glance.patch.shape == shape]
        patches = np.array([glances[row].patch for row in rows], np.int16)
        blocks[rows], sharpness[rows] = _blocks(patches), _sharpness(patches)
    outlines = zip(*find_outlines([glance.strips for glance in glances]), strict=True)
    measures = zip(blocks, banding, sharpness, is_grey, extremes, strict=True)
    return [
        Look(glance.size, glance.step, *measured, *outline, glance.squares)
        for glance, measured, outline in zip(glances, measures, outlines, strict=True)
    ]


def _blocks(patches: np.ndarray) -> np.ndarray | float:
    """How much the steps between JPEG's blocks of 8 pixels stand out from those beside them."""
    if min(patches.shape[1:]) < _LEAST_PATCH:
        return 0.0
    strengths = []
    for lines in (patches, patches.swapaxes(1, 2)):
        # An image that was enlarged twice or four times has such steps within its blocks too.
        strengths.append(_standing_out(lines, 8) - _standing_out(lines, 4).clip(0))
    return np.minimum(*strengths)


def _standing_out(lines: np.ndarray, first: int) -> np.ndarray:
    near = [np.ascontiguousarray(lines[:, at : at - 10 : 8]) for at in range(first - 2, first + 2)]
    before, on, after = (np.abs(one - other) for one, other in pairwise(near))
    return ((2 * on - before - after) / (before + on + after + np.float32(2))).mean((1, 2))


def _banding(hues: np.ndarray) -> np.ndarray:
    """How strongly the hues gather on JPEG's steps, which outlasts any resize or crop."""
    roots = np.sqrt(hues)
    ripple = uniform_filter1d(roots, 3) - uniform_filter1d(roots, 9)
    # A tinted picture has a peak in each hue as well, which may happen to lie on a step.
    high = ripple > 0.2 * ripple.max((1, 2), keepdims=True)
    peaks = (high[..., 1:] & ~high[..., :-1]).sum((1, 2))
    return (ripple.sum(1) @ _LATTICES.T).max(1) / roots.sum((1, 2)) * (peaks > 2)


def _sharpness(patches: np.ndarray) -> np.ndarray | float:
    """The strength of the finest detail over that of detail twice as coarse, in octaves."""
    if min(patches.shape[1:]) < _LEAST_PATCH:
        return 0.0
    energies = np.ones((2, len(patches)))
    for lines in (patches[:, :, ::2], patches[:, ::2].swapaxes(1, 2)):
        lines = np.ascontiguousarray(lines, np.float32)
        for gap in (1, 2):
            bends = lines[:, 2 * gap :] + lines[:, : -2 * gap] - 2 * lines[:, gap:-gap]
            energies[gap - 1] += np.einsum("nij,nij->n", bends, bends) / bends[0].size
    return np.log2(energies[0] / energies[1]) / 2
