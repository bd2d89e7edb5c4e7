"""Parts unrelated channels, so that none can crowd the others out."""

from collections.abc import Iterable

import torch
from torch import Tensor

from fcl_ext._common.precision import full_precision
from fcl_ext.shortcuts._filter import Filter, check_batch

# Red, green and blue correlate by 0.6 or more in photographs, and unrelated channels by about 0.
_RELATED = 0.3
# A share of the largest variance, under which a channel counts as constant.
_CONSTANT = 1e-6


@torch.no_grad()
def channel_groups(images: Tensor) -> list[list[int]]:
    """The channels that vary between a few hundred images, in groups linked by correlation.

    An ordinary photograph's red, green and blue are one group. Where there are several, train a
    model on each, with a ``ChannelFilter`` that hides the others, and join their features.
    """
    check_batch(images, "channel_groups", dims=(2, 4))
    images = images.float()
    # Less each pixel's own mean, or a layout that all images share would relate their channels.
    values = (images - images.mean(0)).transpose(0, 1).flatten(1)
    with full_precision(images.device):
        products = (values @ values.T).cpu().double()
    variances = products.diagonal()
    floor = _CONSTANT * max(variances.max().item(), _CONSTANT * images.square().sum().item())
    # Few images correlate by chance, so it then takes more.
    related = max(_RELATED, min(4.5 / max(len(images), 1) ** 0.5, 0.6))
    linked = products.abs() > related * torch.outer(variances, variances).sqrt()
    groups: list[list[int]] = []
    for channel in (variances > floor).nonzero()[:, 0].tolist():
        joined = [group for group in groups if linked[channel, group].any()]
        groups = [group for group in groups if group not in joined]
        groups.append(sorted([channel, *(member for group in joined for member in group)]))
    return sorted(groups)


class ChannelFilter(Filter):
    """Sets the ``hidden`` channels of images ``[..., channels, height, width]`` to zero.

    Example:
        >>> first, second = channel_groups(images)
        >>> models = [nn.Sequential(ChannelFilter(other), backbone()) for other in (second, first)]
    """

    hidden: Tensor

    def __init__(self, hidden: Iterable[int] = ()) -> None:
        super().__init__()
        self.register_buffer("hidden", torch.tensor(sorted(hidden), dtype=torch.long))

    def forward(self, images: Tensor) -> Tensor:
        if not len(self.hidden):
            return images
        return images.index_fill(-3, self.hidden.to(images.device), 0)
