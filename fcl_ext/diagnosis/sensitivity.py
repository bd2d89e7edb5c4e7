"""How far an encoder's features move when a piece of the input comes from another input."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor

from fcl_ext._images.data import Split
from fcl_ext.diagnosis.parts import Part
from fcl_ext.diagnosis.views import Measure, measure_images
from fcl_ext.shortcuts import StampFilter

# Each group of channels costs one more pass through the encoder.
_RUNS_PER_PART = 16


def swapped_groups(parts: Sequence[Part]) -> list[range]:
    """Each part that has a rival, and after it its channels, singly or in runs."""
    groups = []
    for part in parts:
        channels = part.channels
        if len(parts) > 1:
            groups.append(channels)
        if len(channels) > 1:
            run = max(len(channels) // _RUNS_PER_PART, 1)
            groups += [channels[start : start + run] for start in range(0, len(channels), run)]
    return groups


def sensitivities(
    encoder: Measure,
    split: Split,
    groups: Sequence[range],
    stamps: StampFilter | None,
    device: torch.device,
) -> tuple[list[float], float | None]:
    """To each group of channels, and to the stamps. The split must be in random order.

    The squared distance is a share of that to the other input's own features (Sobol's total
    index): 1 if the piece decides everything, 0 if it is ignored.
    """
    swaps: list[Measure] = [partial(_swap_channels, group) for group in groups]
    if stamps is not None:
        swaps.append(partial(_swap_stamps, stamps, split.images.shape[1]))

    def distances(inputs: Tensor) -> Tensor:
        own = encoder(inputs)
        others = [own.roll(1, 0), *(encoder(swap(inputs)) for swap in swaps)]
        return (torch.stack(others, 1) - own[:, None]).square().sum(2)

    whole, *moved = measure_images(split, [distances], device)[0].sum(0).tolist()
    shares = [distance / whole if whole else 0.0 for distance in moved]
    return shares[: len(groups)], None if stamps is None else shares[-1]


def _swap_channels(group: range, inputs: Tensor) -> Tensor:
    mixed, channels = inputs.clone(), slice(group.start, group.stop)
    mixed[:, channels] = inputs[:, channels].roll(1, 0)
    return mixed


def _swap_stamps(erase: StampFilter, pictures: int, inputs: Tensor) -> Tensor:
    mixed, images = inputs.clone(), inputs[:, :pictures].cpu()
    plain = erase(images)
    mixed[:, :pictures] = (plain + (images - plain).roll(1, 0)).to(inputs)
    return mixed
