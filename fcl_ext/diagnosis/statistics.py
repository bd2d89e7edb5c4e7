"""Cheap statistics of an input that encoders are known to settle for."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

from fcl_ext._pixels.frequencies import MOST_WAVES, low_frequencies
from fcl_ext.diagnosis.palette import palette
from fcl_ext.diagnosis.parts import Part
from fcl_ext.diagnosis.views import Measure

_EDGE_SCALES = ("fine", "medium", "coarse")


@dataclass(frozen=True)
class Statistic:
    """``columns`` names its numbers, where they have names that mean something."""

    name: str
    part: Part
    function: Measure
    columns: Sequence[str] = ()

    @property
    def title(self) -> str:
        return (
            f"{self.part.name}'s {self.name}" if self.part.is_picture else f"raw {self.part.name}"
        )

    def __call__(self, inputs: Tensor) -> Tensor:
        return self.function(self.part.of(inputs))


def statistics(parts: Sequence[Part], side: int) -> list[Statistic]:
    found = []
    for part in parts:
        if part.is_picture:
            found += _of_picture(part, side)
        else:
            found.append(Statistic("values", part, lambda values: values, part.channel_names))
    return found


def _of_picture(part: Part, side: int) -> list[Statistic]:
    channels, colours = part.channel_names, palette(len(part.channels))
    tone = "colour" if len(channels) == 3 else "brightness"
    within = [f" in {name}" for name in channels] if len(channels) > 1 else [""]
    found = [
        Statistic(
            f"mean {tone}",
            part,
            lambda images: images.mean((2, 3)),
            [f"brightness{channel}" for channel in within],
        ),
        Statistic(
            "low frequencies",
            part,
            lambda images: low_frequencies(images, min(MOST_WAVES, side)).flatten(1),
        ),
        # A share's root varies about equally between views, whether the colour is rare or common.
        Statistic(
            f"{tone} histogram", part, lambda images: colours.shares(images).sqrt(), colours.names
        ),
        Statistic(
            "contrast",
            part,
            lambda images: images.std((2, 3), correction=0),
            [f"contrast{channel}" for channel in within],
        ),
    ]
    if side >= 2 ** len(_EDGE_SCALES):
        ways = ("horizontal", "vertical")
        names = [f"{scale} {way} edges" for scale in _EDGE_SCALES for way in ways]
        found.append(Statistic("edge strength", part, _edge_strengths, names))
    return found


def _edge_strengths(images: Tensor) -> Tensor:
    """Sharpness, grain and texture: the mean step between neighbours at each scale."""
    grey, strengths = images.mean(1, keepdim=True), []
    for _ in _EDGE_SCALES:
        strengths += [grey.diff(dim=way).abs_().mean((1, 2, 3)) for way in (2, 3)]
        grey = avg_pool2d(grey, 2)
    return torch.stack(strengths, 1)
