"""Embeddings as the factors of their scatter matrices, and the way back.

Nothing else here knows how many views there are, or of labels and weights. As in
csrc/cpu/fisher/scatter_factors.h, a reflection turns a sample's V rows into V - 1 contrasts and
their mean. The factors are left unscaled: S_W and S_B are ``scale`` times WᵀW and BᵀB.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from fcl_ext.ops.steps import binary_scales, row_lengths
from fcl_ext.ops.torch_backend.linalg import diagonal, gram, widest_type


class Factors:
    """``within`` is W. ``between`` is B, with a row for each class and possibly rows of zeros."""

    def __init__(
        self,
        views: Sequence[Tensor],
        labels: Tensor | None,
        dtype: torch.dtype,
        normalize: bool = False,
        weights: Tensor | None = None,
    ) -> None:
        self.weights = weights
        self.lengths: Tensor | None = None
        self.slots: Tensor | None = None
        self.roots: Tensor | None = None
        self.rows = rows = self.counted(torch.stack(list(views), -3)).to(dtype).contiguous()
        if normalize:
            self.scales = binary_scales(rows)
            self.lengths = row_lengths(rows.mul_(self.scales))
            rows.div_(self.lengths)

        count, samples = rows.shape[-3:-1]
        self.root, self.centring = count**0.5, 1 / (count + count**0.5)
        last = rows[..., -1, :, :]
        contrasts = rows[..., :-1, :, :] - last.unsqueeze(-3)
        apart = contrasts.sum(-3)
        contrasts.sub_(apart.unsqueeze(-3), alpha=self.centring)
        self.classes: int | Tensor = samples
        self.sizes = rows.new_ones(samples, 1)
        # Measuring from one row keeps a large mean from costing digits.
        typical = last[..., :1, :]
        if weights is not None:
            self._take_weights(weights)
            typical = last.index_select(-2, weights.topk(1).indices)
        self.origin = typical
        means = (last - typical).add_(apart, alpha=1 / count)

        self.centre = self._weighted(means).mean(-2, True)
        self.scale = 2 / count / samples
        self.within = self._rooted(contrasts).flatten(-3, -2)
        self.between = means.sub_(self.centre).mul_(self.root)
        if labels is None:
            self._rooted(self.between)
        else:
            self._join_classes(labels.contiguous())

    def counted(self, rows: Tensor) -> Tensor:
        """With zeros for the rows of no weight, whatever they held."""
        return rows if self.weights is None else rows.masked_fill(self.weights[:, None] == 0, 0)

    def _take_weights(self, weights: Tensor) -> None:
        """Scales them to a mean of 1, so that they take the place of counts."""
        weights = weights.to(widest_type(weights.device)).masked_fill(weights < 0, torch.nan)
        total, samples, classes = weights.sum(), len(weights), weights.sign().sum()
        shares = (weights / _unless_zero(total) * samples).where(total.isfinite(), torch.nan)
        self.sizes, self.classes = shares[:, None].to(self.rows.dtype), classes.to(self.rows.dtype)
        self.roots = self.sizes.sqrt()

    def _rooted(self, rows: Tensor) -> Tensor:
        """Multiplies each sample's row, in place, by the root of its weight."""
        return rows if self.roots is None else rows.mul_(self.roots)

    def _weighted(self, rows: Tensor) -> Tensor:
        return rows if self.roots is None else rows * self.roots.square()

    def _join_classes(self, labels: Tensor) -> None:
        # The host does not know how many classes there are, so each takes the slot of its first
        # member in sorted order.
        self.slots = slots = torch.searchsorted(labels.sort().values, labels)
        # Long sums of weights would lose digits in float32, and whole numbers do not.
        terms = (
            self.sizes.long() if self.roots is None else self.sizes.to(widest_type(slots.device))
        )
        self.sizes = torch.zeros_like(terms).index_add_(0, slots, terms).to(self.rows.dtype)
        self.classes = self.sizes.count_nonzero().to(self.rows.dtype)
        deviations, means = self.between, torch.zeros_like(self.between)
        for _ in range(2):  # The second round takes out the rounding of long sums.
            step = torch.zeros_like(means).index_add_(-2, slots, self._weighted(deviations))
            means += step.div_(_unless_zero(self.sizes))
            deviations -= step.index_select(-2, slots)
        self.within = torch.cat([self.within, self._rooted(deviations)], -2)
        self.between = means.mul_(self.sizes.sqrt())

    def within_row_products(self) -> Tensor:
        """W Wᵀ, plus a term that is zero on W's range.

        Deviations from a class's mean sum to zero, and with the ridge alone in that direction a
        solve would magnify its rounding.
        """
        products = gram(self.within.mT)
        if self.slots is not None:
            of_means = products[..., -len(self.slots) :, -len(self.slots) :]
            shares = (self.slots[:, None] == self.slots) / _unless_zero(self.sizes)[self.slots]
            typical = shares @ self._weighted(diagonal(of_means).unsqueeze(-1))
            of_means += self._rooted(self._rooted(shares).mT) * typical
        return products

    def backward(self, within: Tensor, between: Tensor) -> Tensor:
        """The views' gradient ``[*, V, n, d]``, from those of W and B. It works once.

        Centring adds no term, since both are combinations of rows that are centred already.
        """
        count, samples = self.rows.shape[-3:-1]
        contrasts = self._rooted(self._contrasts_in(within))
        if self.slots is not None:
            between = between.div_(_unless_zero(self.sizes).sqrt()).index_select(-2, self.slots)
            between = self._rooted(between).add_(within[..., -samples:, :])
        together, apart = self._rooted(between).div_(self.root), contrasts.sum(-3)
        last = torch.sub(together, apart, alpha=1 / self.root).unsqueeze(-3)
        contrasts += together.sub_(apart, alpha=self.centring).unsqueeze(-3)
        if self.lengths is None:
            return torch.cat([contrasts, last], -3, out=self.rows)
        # Fresh memory costs more than a pass over it, so W and the rows make room.
        spares = self._contrasts_in(self.within), together.unsqueeze(-3)
        units = self.rows.split([count - 1, 1], -3)
        for gradient, unit, spare in zip((contrasts, last), units, spares, strict=True):
            along = torch.mul(gradient, unit, out=spare).sum(-1, keepdim=True)
            torch.addcmul(gradient, unit, along, value=-1, out=unit)
        return self.rows.mul_(self.scales / self.lengths)

    def _contrasts_in(self, within: Tensor) -> Tensor:
        count, samples = self.rows.shape[-3:-1]
        return within[..., : (count - 1) * samples, :].unflatten(-2, (count - 1, samples))


def _unless_zero(size: Tensor) -> Tensor:
    """A divisor for sums that are zero where it is."""
    return size.masked_fill(size == 0, 1)
