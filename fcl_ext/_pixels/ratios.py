"""Fisher analysis of the input: which mixtures of statistics does augmentation never move?"""

import torch
from torch import Tensor

# From here on two views of an image correlate by 0.98 or more.
SHORTCUT_RATIO = 100.0
# A share of the largest variance. It keeps rounding errors, which never move either, from counting.
_RIDGE = 1e-6


def fisher_directions(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """Ratios ``[p]``, falling, and their unit directions ``[p, ...]``, in float64 on the CPU.

    It takes the statistics ``[n, ...]`` of two views. A ratio is the variance between images over
    the variance within one: about 1 for noise, and up to 1e6 for what the two views share exactly.
    """
    views = [view.flatten(1).cpu().double() for view in (first, second)]
    within, between = torch.ops.fcl.scatter(*views)
    # Where nothing varies, the mean's rounding is all the scatter there is.
    least = max(_RIDGE * views[0].square().mean().item(), torch.finfo(torch.float32).tiny)
    ridge = _RIDGE * max((within + between).diagonal().max().item(), least)
    ratios, vectors = torch.ops.fcl.generalized_eigh(between, within, ridge)
    directions = torch.nn.functional.normalize(vectors.T.flip(0), eps=0)
    return ratios.flip(0).clamp_min(0), directions.unflatten(1, first.shape[1:])
