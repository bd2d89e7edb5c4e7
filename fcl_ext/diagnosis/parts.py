"""An input's channels in groups, with the names that a report calls them by."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from torch import Tensor

from fcl_ext._images.data import Split

_PICTURE_CHANNELS = {1: ("grey",), 3: ("red", "green", "blue")}


@dataclass(frozen=True)
class Part:
    """A picture, or else channels that hold one number each."""

    name: str
    channels: range
    channel_names: Sequence[str]
    is_picture: bool

    def of(self, inputs: Tensor) -> Tensor:
        """``[n, channels, side, side]`` of a picture, or else ``[n, channels]``."""
        own = inputs[:, self.channels.start : self.channels.stop]
        return own if self.is_picture or own.dim() == 2 else own[:, :, 0, 0]


def find_parts(split: Split) -> list[Part]:
    own, total = split.images.shape[1], split.input_shape[0]
    if split.images.dim() == 2:
        return [Part("columns", range(own), [f"column {at}" for at in range(own)], False)]
    colours = 3 if own >= 3 else 1
    parts = [Part("image", range(colours), _PICTURE_CHANNELS[colours], True)]
    if own > colours:
        parts.append(Part("digit channel", range(colours, own), ["digit"], True))
    if total > own:
        # Counted like the channels, so that each has one number.
        names = [f"channel {at}" for at in range(own, total)]
        parts.append(Part("random bits", range(own, total), names, False))
    return parts


def name_channels(channels: Sequence[int], parts: Sequence[Part]) -> str:
    """Such as "channels 1–10 (the random bits)" or "channels 0 and 2 (red and blue)"."""
    phrases = []
    for part in parts:
        if not (own := [channel for channel in channels if channel in part.channels]):
            continue
        plural = "s" * (len(own) > 1)
        if part.name == "columns":
            phrases.append(f"column{plural} {_spans(own)}")
            continue
        if not (part.is_picture or plural):
            meaning = "a random bit"
        elif len(own) == len(part.channels):
            meaning = f"the {part.name}"
        elif part.is_picture:
            meaning = listing(part.channel_names[part.channels.index(at)] for at in own)
        else:
            meaning = part.name
        phrases.append(f"channel{plural} {_spans(own)} ({meaning})")
    return listing(phrases)


def _spans(numbers: Sequence[int]) -> str:
    runs = itertools.groupby(enumerate(sorted(numbers)), lambda pair: pair[1] - pair[0])
    spans = ([number for _, number in run] for _, run in runs)
    return listing(f"{span[0]}–{span[-1]}" if len(span) > 1 else str(span[0]) for span in spans)


def listing(words: Iterable[str]) -> str:
    *others, last = list(words) or [""]
    return f"{', '.join(others)} and {last}" if others else last
