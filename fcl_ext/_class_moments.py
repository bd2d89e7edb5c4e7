"""Sums of squares within and between the samples of several views, which batches and ranks add.

A pickled ``FisherMonitor`` names this module, so it cannot move.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fcl_ext._common.ranks import Ranks

# A null spectrum is averaged over draws that hold about this many eigenvalues together.
_DRAWN_VALUES = 128
# This share of its own diagonal keeps any sum of squares within the solver's condition limit.
_LEAST_RIDGE = 1e-11


@dataclass(frozen=True)
class ClassMoments:
    """The views of one sample form a class. The sums are centred, so a large mean costs nothing."""

    views: int
    samples: int
    mean: Tensor
    within: Tensor
    between: Tensor

    @staticmethod
    def of(z: Tensor) -> "ClassMoments":
        """Of rows ``[views, samples, d]``."""
        views, samples, width = z.shape
        if samples == 0:
            return ClassMoments(views, 0, z.new_zeros(width), *z.new_zeros(2, width, width))
        rows, labels = z.flatten(0, 1), torch.arange(samples, device=z.device).repeat(views)
        scatters = torch.ops.fcl.class_scatter(rows, labels)
        within, between = (scatter.mul_(len(rows) / 2) for scatter in scatters)
        return ClassMoments(views, samples, rows.mean(0), within, between)

    @property
    def rows(self) -> int:
        return self.views * self.samples

    def __add__(self, other: "ClassMoments") -> "ClassMoments":
        samples = self.samples + other.samples
        share, shift = other.samples / max(samples, 1), other.mean - self.mean
        between = (self.between + other.between).addr_(shift, shift, alpha=self.rows * share)
        mean, within = self.mean + share * shift, self.within + other.within
        return ClassMoments(self.views, samples, mean, within, between)

    def over_ranks(self, ranks: Ranks, samples: int) -> "ClassMoments":
        """All ranks' moments, which hold this many samples together."""
        mean = ranks.sum(self.mean * (self.samples / samples))
        shift = self.mean - mean
        sums = torch.stack([self.within, self.between.addr(shift, shift, alpha=self.rows)])
        return ClassMoments(self.views, samples, mean, *ranks.sum(sums))

    def singular_values(self) -> Tensor:
        """Those of the uncentred rows."""
        squares = (self.within + self.between).addr_(self.mean, self.mean, alpha=self.rows)
        return torch.linalg.eigvalsh(squares)[-self.rows :].clamp_min(0).sqrt()

    def spectrum(self, ridge: float) -> Tensor:
        """The eigenvalues of (between, within + ridge I) that can be above zero, ascending."""
        return self._solve(self.between, self.within, ridge)

    def null_spectra(self, ridge: float) -> Tensor:
        """Draws ``[draws, r]`` of the spectrum that these rows would have in random classes.

        Dealing the rows anew keeps their total scatter, and gives a random ``samples - 1`` of its
        ``rows - 1`` degrees of freedom to ``between``. The rows are gone, so a random rotation
        stands in for the permutation, as in a rotation test.
        """
        total = torch.linalg.eigvalsh(self.within + self.between)[1 - self.rows :].clamp_min(0)
        # A generator of its own leaves the caller's streams alone, and makes the result repeat.
        random, width = np.random.default_rng(0), len(total)
        between = _wishart_factors(self.samples - 1, width, random)
        within = _wishart_factors(self.rows - self.samples, width, random)
        rotated = torch.linalg.qr(torch.cat([between, within], 1).to(total)).Q * total.sqrt()
        parts = rotated.tensor_split([between.shape[1]], 1)
        return self._solve(parts[0].mT @ parts[0], parts[1].mT @ parts[1], ridge)

    def _solve(self, between: Tensor, within: Tensor, ridge: float) -> Tensor:
        within = within + torch.diag_embed(_LEAST_RIDGE * within.diagonal(dim1=-2, dim2=-1))
        values, _ = torch.ops.fcl.generalized_eigh(between, within, ridge)
        return values[..., 1 - self.samples :].clamp_min(0)


def _wishart_factors(rows: int, width: int, random: np.random.Generator) -> Tensor:
    """Bartlett's triangles, whose Gram matrices are those of ``rows`` standard normal rows."""
    draws, steps = max(_DRAWN_VALUES // width, 1), np.arange(min(rows, width))
    factors = np.triu(random.standard_normal((draws, len(steps), width)))
    factors[:, steps, steps] = np.sqrt(random.chisquare(rows - steps, (draws, len(steps))))
    return torch.from_numpy(factors)
