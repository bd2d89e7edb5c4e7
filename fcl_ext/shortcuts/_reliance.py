"""How much of an encoder's output each group of channels decides."""

from collections.abc import Callable

import torch
from torch import Tensor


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
