"""Images that are not independent: near-duplicates, tiles of one photo, and the user's groups."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from torch import Tensor
from torch.nn.functional import affine_grid, avg_pool2d, grid_sample, interpolate, normalize

from fcl_ext.diagnosis.ties.looks import Look

_NEIGHBOURS, _AT_ONCE = 2, 512
# Correlations: of thumbnails as they are, of those once aligned, and then of their fine detail.
_ALIKE, _ALIGNED, _SAME_DETAIL = 0.7, 0.93, 0.6
# Plain drawings, such as two 1s, can be aligned without being copies. They must be equal as they
# are, to within this many levels.
_EQUAL = 2.0
# Others have detail in this share of their pixels, which changes sign so often along a line.
_TEXTURED, _TURNS = 0.5, 7.5
# A tile's neighbour continues its edge this much better than any other image does.
_SEAM = 0.5
# Two thumbnails are of one scene if they differ by this share of what nearest ones mostly do.
_CLOSE = 0.2

Pairs = list[tuple[int, int]]


@dataclass(frozen=True)
class Families:
    """A number for each image. Near-duplicates share ``copies``, and all relatives ``ids``.

    ``scenes`` also joins images that only look alike, since smooth copies cannot be proved. A
    frame makes images look alike too, so these serve only traits that leave the layout as it is.
    """

    copies: np.ndarray
    ids: np.ndarray
    scenes: np.ndarray

    def sets_of_copies(self) -> list[np.ndarray]:
        ends = np.bincount(self.copies).cumsum()[:-1]
        return [
            rows for rows in np.split(self.copies.argsort(kind="stable"), ends) if len(rows) > 1
        ]


def find_families(looks: Sequence[Look], groups: Sequence[Hashable] = ()) -> Families:
    proved, close = _look_alikes(looks)
    copies = [*_alike([hash(look.squares["whole"].tobytes()) for look in looks]), *proved]
    related = [*copies, *_tiles(looks), *_alike(groups)]
    return Families(*(_components(own, len(looks)) for own in (copies, related, related + close)))


def _components(pairs: Pairs, count: int) -> np.ndarray:
    graph = coo_array((np.ones(len(pairs)), np.array(pairs, int).reshape(-1, 2).T), (count, count))
    return connected_components(graph, directed=False)[1]


def _alike(keys: Sequence[Hashable]) -> Pairs:
    first: dict[Hashable, int] = {}
    return [(row, first.setdefault(key, row)) for row, key in enumerate(keys) if key is not None]


def _look_alikes(looks: Sequence[Look]) -> tuple[Pairs, Pairs]:
    """Each image's closest, also in a mirror: those that are copies, and those unusually close."""
    if len(looks) < 2 or len(looks[0].squares["whole"]) < 16:
        return [], []
    greys, thumbnails = [], []
    for start in range(0, len(looks), _AT_ONCE):
        own = np.stack([look.squares["whole"] for look in looks[start : start + _AT_ONCE]])
        pixels = torch.from_numpy(own).permute(0, 3, 1, 2).float()
        pixels = _sized(pixels, min(pixels.shape[-1], 48))
        greys.append((pixels[:, :1] + pixels[:, 1:2] + pixels[:, 2:]) / 3)
        thumbnails.append(_sized(pixels, 8))
    grey, small = torch.cat(greys), torch.cat(thumbnails)
    small -= small.mean((2, 3), keepdim=True)
    plain, both = (normalize(own.flatten(1)) for own in (small, torch.cat([small, small.flip(3)])))
    copies: Pairs = []
    gaps, neighbours = [], []
    for rows in torch.arange(len(looks)).split(_AT_ONCE):
        likeness = (plain[rows] @ both.T).view(len(rows), 2, -1)
        likeness[torch.arange(len(rows)), :, rows] = -1
        values, nearest = likeness.flatten(1).topk(_NEIGHBOURS)
        gaps.append(1 - values)
        neighbours.append(nearest % len(looks))
        first, found = rows[:, None].expand_as(nearest)[values > _ALIKE], nearest[values > _ALIKE]
        second, mirrored = found % len(looks), (found >= len(looks))[:, None, None, None]
        if len(first):
            same = _are_copies(grey[first], grey[second].flip(3).where(mirrored, grey[second]))
            copies += zip(first[same].tolist(), second[same].tolist(), strict=True)
    is_close = (gap := torch.cat(gaps)) < _CLOSE * gap[:, 0].quantile(0.75)
    close = is_close.nonzero()[:, 0].tolist(), torch.cat(neighbours)[is_close].tolist()
    return copies, list(zip(*close, strict=True))


def _are_copies(first: Tensor, second: Tensor) -> Tensor:
    same = (first - second).square().mean((1, 2, 3)) <= _EQUAL**2
    rows = (~same & _is_detailed(first)).nonzero()[:, 0]
    warps = torch.eye(2, 3).repeat(len(rows), 1, 1)
    for side, rounds in ((12, 5), (24, 3)):
        if not len(rows):
            return same
        warps, likeness = _aligned(
            _sized(first[rows], side), _sized(second[rows], side), warps, rounds
        )
        rows, warps = rows[likeness > _ALIGNED], warps[likeness > _ALIGNED]
    if len(rows):
        moved, inside = _warped(second[rows], warps)
        details = (_unit(_detail(own), inside) for own in (first[rows], moved))
        alike = (next(details) * next(details)).sum(1) > _SAME_DETAIL
        same[rows] = alike & (inside.mean((1, 2, 3)) > 0.5)
    return same


def _is_detailed(images: Tensor) -> Tensor:
    detail = _detail(images)
    turns = (detail.diff(dim=2).abs() > 0.3) & detail.signbit().diff(dim=2)
    is_textured = (detail.abs() > 0.3).float().mean((1, 2, 3)) > _TEXTURED
    return is_textured & (turns.sum((1, 2, 3)) > _TURNS * images.shape[3])


def _aligned(first: Tensor, second: Tensor, warps: Tensor, rounds: int) -> tuple[Tensor, Tensor]:
    """Lucas and Kanade's affine alignment of the second to the first, and their correlation."""
    side = first.shape[-1]
    places = affine_grid(torch.eye(2, 3)[None], [1, 1, side, side], False).view(-1, 2)
    places = torch.cat([places, torch.ones(len(places), 1)], 1)
    down, across = torch.gradient(first / _spread(first), spacing=2 / side, dim=(2, 3))
    slopes = torch.cat([own.flatten(1)[..., None] * places for own in (across, down)], 2)
    curvature = slopes.mT @ slopes
    solver = torch.linalg.solve(curvature + 1e-3 * side**2 * torch.eye(6), slopes.mT)
    for _ in range(rounds):
        moved, inside = _warped(second, warps)
        errors = (_unit(moved, inside) - _unit(first, inside)) * side
        steps = (solver @ errors[..., None]).view(-1, 2, 3).clamp(-0.2, 0.2)
        warps = warps - warps[:, :, :2] @ steps
    moved, inside = _warped(second, warps)
    return warps, (_unit(moved, inside) * _unit(first, inside)).sum(1)


def _spread(images: Tensor) -> Tensor:
    return images.std((2, 3), keepdim=True).clamp_min(1)


def _warped(images: Tensor, warps: Tensor) -> tuple[Tensor, Tensor]:
    grid = affine_grid(warps, list(images.shape), align_corners=False)
    inside = (grid[..., 0].abs() < 1) & (grid[..., 1].abs() < 1)
    moved = grid_sample(images, grid, padding_mode="border", align_corners=False)
    return moved, inside[:, None].float()


def _unit(images: Tensor, inside: Tensor) -> Tensor:
    images, inside = images.flatten(1), inside.flatten(1)
    mean = (images * inside).sum(1, keepdim=True) / inside.sum(1, keepdim=True).clamp_min(1)
    return normalize((images - mean) * inside)


def _detail(images: Tensor) -> Tensor:
    """Faint texture counts as much as strong edges, which unrelated photos may share."""
    return ((images - avg_pool2d(images, 3, 1, 1, count_include_pad=False)) / 3).tanh()


def _sized(images: Tensor, side: int) -> Tensor:
    if images.shape[-1] == side:
        return images
    return interpolate(images, side, mode="bilinear", antialias=True)


def _tiles(looks: Sequence[Look]) -> Iterator[tuple[int, int]]:
    """Pairs of one size in which an image goes on where the other ends."""
    if len(looks) < 3 or min(looks[0].size) < 16:
        return
    outlines = torch.from_numpy(np.stack([look.outline for look in looks])).float()
    outlines = outlines.unfold(2, 6, 3).mean(4)
    spreads, lines = outlines.std(2).mean(2), outlines.flatten(2)
    for start, end in ((0, 1), (2, 3)):
        for rows in (spreads[:, end] > 1).nonzero()[:, 0].split(_AT_ONCE):
            gaps = torch.cdist(lines[rows, end], lines[:, start]) / lines.shape[2] ** 0.5
            gaps[torch.arange(len(rows)), rows] = torch.inf
            least, nearest = gaps.topk(2, largest=False)
            joined = (least[:, 0] < _SEAM * least[:, 1]) & (least[:, 0] < spreads[rows, end])
            pairs = zip(rows[joined].tolist(), nearest[joined, 0].tolist(), strict=True)
            yield from (pair for pair in pairs if looks[pair[0]].size == looks[pair[1]].size)
