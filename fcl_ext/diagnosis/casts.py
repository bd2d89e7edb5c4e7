"""Colour casts that the images of one class share.

A class may have a colour of its own, but some of its photographs still reach black and white in
every channel. Under a cast none does: their darkest or brightest values stop at another level.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from scipy.stats import hypergeom
from torch import Tensor

from fcl_ext._images.data.split import Split

# A class's level is where all but this share of its images stop.
_STRAYS = 0.03
_BYTE = 1 / 255
# The share of a typical other class that must go past the level. It takes more where the level is
# soft, and then the class must be the only one of several that has such a level.
_PASSING, _PASSING_IF_SOFT = 0.15, 0.5


@dataclass(frozen=True)
class Cast:
    """``levels`` and the rest's ``usual`` ones are ``[2, channels]``: the darkest and brightest."""

    label: int
    p_value: float
    levels: Tensor
    usual: Tensor
    kind = "cast"

    def with_and_without(
        self, images: Tensor, is_member: bool, *_: Tensor
    ) -> tuple[Tensor, Tensor]:
        if is_member:
            return images, _stretched(images, self.levels, self.usual)
        return _stretched(images, self.usual, self.levels), images


def _stretched(images: Tensor, old: Tensor, new: Tensor) -> Tensor:
    (low, high), (dark, bright) = old[..., None, None], new[..., None, None]
    return (dark + (images - low) / (high - low).clamp_min(_BYTE) * (bright - dark)).clamp(0, 1)


def find_casts(split: Split, labels: Sequence[int], half: Tensor, ignored: Tensor) -> list[Cast]:
    margins = torch.cat([_margins(chunk.pixels, ignored) for chunk in split.chunks()])
    classes = [margins[split.labels == label] for label in labels]
    sharp, soft = [], []
    for at, (label, own) in enumerate(zip(labels, classes, strict=True)):
        level, near, far = own.quantile(own.new_tensor([_STRAYS, 0.2, 0.8]), 0)
        shares = [(other < level - 2 * _BYTE).float().mean(0) for other in classes]
        passing = torch.stack(shares[:at] + shares[at + 1 :]).quantile(0.5, 0)
        # Clipped shadows and highlights pile up at the level.
        piled = near - level <= (0.1 * (far - level)).clamp_min(1.5 * _BYTE)
        if ((passing >= _PASSING) & piled).any():
            sharp.append(label)
        elif passing.max() >= _PASSING_IF_SOFT:
            soft.append(label)
    found = sharp or (soft if len(soft) == 1 and len(labels) > 2 else [])
    return [_cast(label, margins, split.labels == label, half) for label in found]


def _margins(images: Tensor, ignored: Tensor) -> Tensor:
    """How far each image stays from black, and then from white, in each channel."""
    shift = ignored.to(images)
    return torch.cat([(images + shift).amin((2, 3)), 1 - (images - shift).amax((2, 3))], 1)


def _cast(label: int, margins: Tensor, inside: Tensor, half: Tensor) -> Cast:
    """Each half of the images sets the level, and the other is counted for Fisher's exact test."""
    p_values = []
    for fitted in (half, ~half):
        past = margins < margins[fitted & inside].quantile(_STRAYS, 0) - 2 * _BYTE
        past = past[:, past[fitted & ~inside].sum(0).argmax()] & ~fitted
        counts = (int(rows.sum()) for rows in (past & inside, ~fitted, past, inside & ~fitted))
        p_values.append(float(hypergeom.cdf(*counts)))
    levels = [margins[rows].quantile(_STRAYS, 0).view(2, -1) for rows in (inside, ~inside)]
    own, usual = (torch.stack([dark, 1 - bright]) for dark, bright in levels)
    return Cast(label, min(2 * min(p_values), 1), own, usual)
