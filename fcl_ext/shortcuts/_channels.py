"""Hides the channels that an earlier encoder leaned on."""

from collections.abc import Callable

import torch
from torch import Tensor

from fcl_ext.shortcuts._filter import Filter
from fcl_ext.shortcuts._reliance import channel_groups, reliance

_HIDDEN_SHARE = 0.5


class ChannelFilter(Filter):
    """Hides the channels that decide an encoder's output, where unrelated ones are left to learn.

    Channels that correlate, such as red, green and blue, form a group and stay together. Groups are
    hidden, the most relied on first, until they make up half of the reliance. One always stays, so
    the filter leaves ordinary photographs alone.

    Attributes:
        hidden: ``[channels]``, true for those that are replaced by their mean.

    Example:
        >>> hide = ChannelFilter().fit(images, first_model.eval())
        >>> second_model = nn.Sequential(hide, backbone)
    """

    hidden: Tensor
    means: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("hidden", torch.empty(0, dtype=torch.bool))
        self.register_buffer("means", torch.empty(0))

    @torch.no_grad()
    def fit(self, images: Tensor, embed: Callable[[Tensor], Tensor]) -> "ChannelFilter":
        """Takes a few hundred images in random order, and a function from images to ``[n, d]``."""
        self._check_batch(images, dims=(4,))
        groups = channel_groups(images.float())
        hidden = torch.zeros(images.shape[1], dtype=torch.bool)
        if len(groups) > 1:
            shares = reliance(embed, images, groups)
            wanted = _HIDDEN_SHARE * sum(shares)
            for share, group in sorted(zip(shares, groups, strict=True), reverse=True)[:-1]:
                hidden[group] = wanted > 0
                wanted -= share
        if hidden.any():
            self._keep(hidden=hidden, means=images.mean((0, 2, 3)))
        else:
            self._keep(hidden=hidden[:0], means=torch.empty(0))
        return self

    def forward(self, images: Tensor) -> Tensor:
        if not len(self.hidden):
            return images
        self._check_channels(images, len(self.hidden), axis=-3, dims=(3, 4))
        return torch.where(self.hidden[:, None, None], self.means.to(images)[:, None, None], images)
