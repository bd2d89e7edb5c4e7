"""Which channels belong together, and how much of an encoder's output each such group decides."""

from collections.abc import Callable

import torch
from torch import Tensor

from fcl_ext.shortcuts._frequencies import full_precision

# Red, green and blue correlate by 0.6 or more in photographs, and unrelated channels by about 0.
_RELATED = 0.3
# A share of the largest variance, under which a channel counts as constant.
_CONSTANT = 1e-6


def channel_groups(inputs: Tensor) -> list[list[int]]:
    """The channels that vary between the inputs, in groups that are linked by correlation."""
    # Less each pixel's own mean, or a layout that all images share would relate their channels.
    values = (inputs - inputs.mean(0)).transpose(0, 1).flatten(1)
    with full_precision(inputs):
        products = (values @ values.T).cpu().double()
    variances = products.diagonal()
    floor = _CONSTANT * max(variances.max().item(), _CONSTANT * inputs.square().sum().item())
    # Few images correlate by chance, so it then takes more.
    related = max(_RELATED, min(4.5 / len(inputs) ** 0.5, 0.6))
    linked = products.abs() > related * torch.outer(variances, variances).sqrt()
    groups: list[list[int]] = []
    for channel in (variances > floor).nonzero()[:, 0].tolist():
        joined = [group for group in groups if linked[channel, group].any()]
        groups = [group for group in groups if group not in joined]
        groups.append(sorted([channel, *(member for group in joined for member in group)]))
    return sorted(groups)


@torch.no_grad()
def reliance(
    embed: Callable[[Tensor], Tensor], inputs: Tensor, groups: list[list[int]]
) -> list[float]:
    """For each group, how far the output moves when that group alone comes from another input.

    The squared distance is a share of that to the other input's own output (Sobol's total index):
    1 if the group decides everything, 0 if it is ignored. The inputs must be in random order.
    """
    own, others = embed(inputs), inputs.roll(1, 0)
    whole = (own - own.roll(1, 0)).square().sum().item()
    shares = []
    for group in groups:
        mixed = inputs.clone()
        mixed[:, group] = others[:, group]
        shares.append((embed(mixed) - own).square().sum().item() / whole if whole else 0.0)
    return shares
