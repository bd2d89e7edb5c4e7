"""Scores of embeddings that need no labels, gathered over batches and ranks."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from fcl_ext._class_moments import ClassMoments
from fcl_ext._common.qr import qr_of_rows
from fcl_ext._common.ranks import Ranks
from fcl_ext.ops import arguments
from fcl_ext.ops.steps import binary_scales, row_lengths
from fcl_ext.ops.torch_backend.linalg import widest_type

# LiDAR's ridge on the within-class covariance.
_DELTA = 1e-4
# Smaller eigenvalues are what rounding leaves of equal rows. LiDAR, which ignores scale, would
# count them as directions.
_LEAST_EIGENVALUE = 1e-16


class _Layout(NamedTuple):
    views: int
    width: int
    device: str

    def __str__(self) -> str:
        return f"{self.views} views of {self.width} columns on {self.device}"


class FisherMonitor:
    """LiDAR, RankMe and the Fisher spectrum of all embeddings since the last ``reset``.

    Its memory does not grow with the rows, and how they are cut into batches does not matter.

    Args:
        reg: The ridge of the Fisher spectrum, as in ``FisherLoss``.
        normalize: Whether the Fisher spectrum is that of unit rows. LiDAR and RankMe always take
            the rows as they are.
        gather_distributed: Whether ``compute`` joins all ranks. Every rank must then call it.

    Example:
        >>> monitor = FisherMonitor()
        >>> for z in torch.randn(10, 256, 16):  # ten batches of embeddings
        ...     monitor.update(z, z + 0.1 * torch.randn_like(z))
        >>> scores = monitor.compute()
        >>> round(scores["lidar"]), round(scores["rankme"]), scores["loss"] < scores["chance_loss"]
        (16, 16, True)
    """

    def __init__(
        self,
        reg: float = arguments.REG,
        normalize: bool = arguments.NORMALIZE,
        gather_distributed: bool = False,
    ) -> None:
        if not 0 < reg < math.inf:
            # Without a ridge, the collapsed embeddings that it should show could not be scored.
            raise ValueError(f"FisherMonitor needs a finite reg above 0, but got {reg}")
        self.reg, self.normalize, self.gather_distributed = reg, normalize, gather_distributed
        self.reset()

    def reset(self) -> None:
        """Forgets all rows."""
        self._layout: _Layout | None = None
        self._samples = 0
        # Rows wait here until they outnumber the columns, and so outweigh a d × d matrix.
        self._waiting: list[Tensor] = []
        self._waiting_rows = 0
        self._sums: list[ClassMoments] = []

    def update(self, *views: Tensor | Sequence[Tensor]) -> None:
        """Adds two or more views ``[n, d]`` of the same n samples, which may come as one list."""
        z = _stacked(views)
        layout = _Layout(len(z), z.shape[-1], z.device.type)
        if self._layout not in (None, layout):
            raise ValueError(
                f"FisherMonitor holds {self._layout}, but got {layout}; call reset() first"
            )
        self._layout = layout
        self._samples += z.shape[1]
        self._waiting.append(z)
        self._waiting_rows += layout.views * z.shape[1]
        if self._waiting_rows >= layout.width:
            self._sums = self._sums_with(torch.cat(self._waiting, 1))
            self._waiting, self._waiting_rows = [], 0

    def compute(self) -> dict[str, Any]:
        """The scores as plain Python values. They are NaN if any row was not finite.

        Returns:
            ``lidar`` and ``rankme``; the Fisher ``spectrum``, ascending, and its ``logdet``
            ``loss``; ``chance_lidar``, ``chance_spectrum`` and ``chance_loss``, which the same rows
            would score if their views were unrelated; ``scatter``, the trace of S_W + S_B, and
            ``reg_outweighs_scatter``; and the number of ``samples``.
        """
        ranks = Ranks.if_running(self.gather_distributed)
        layout, samples = _agreed(ranks.gather((self._layout, self._samples)))
        if layout is None or samples < 2:
            raise ValueError(f"FisherMonitor needs 2 samples or more, but holds {samples}")
        shape = layout.views, 0, layout.width
        none = torch.empty(shape, dtype=torch.float64, device=layout.device)
        z = torch.cat(self._waiting, 1) if self._waiting else none
        if ranks.size > 1:
            sums = [each.over_ranks(ranks, samples) for each in self._sums_with(z)]
        elif self._sums:
            sums = self._sums_with(z) if self._waiting else self._sums
        else:
            sums = self._sums_with(_in_own_span(z))
        return _scores(sums[0], sums[-1], self.reg)

    def _sums_with(self, z: Tensor) -> list[ClassMoments]:
        """The moments of the rows as they are, and with ``normalize`` those of the unit rows."""
        added = [ClassMoments.of(z)]
        if self.normalize:
            scaled = z * binary_scales(z)
            added.append(ClassMoments.of(scaled / row_lengths(scaled)))
        if not self._sums:
            return added
        return [held + new for held, new in zip(self._sums, added, strict=True)]


def scores_of(batches: Iterable[Sequence[Tensor]]) -> dict[str, Any] | None:
    """For the JSON files of a run: no spectra, and None where the rows cannot be scored."""
    monitor = FisherMonitor()
    for views in batches:
        monitor.update(views)
    if monitor._samples < 2 or math.isnan((scores := monitor.compute())["loss"]):
        return None
    return {name: value for name, value in scores.items() if not isinstance(value, list)}


def _stacked(given: Sequence[Any]) -> Tensor:
    """A float64 copy ``[views, n, d]``."""
    views = given[0] if len(given) == 1 and isinstance(given[0], (list, tuple)) else given
    for view in views:
        if not isinstance(view, Tensor):
            raise TypeError(
                f"FisherMonitor takes tensors, or one list of them, but got {type(view).__name__}"
            )
    if len(views) < 2 or any(view.dim() != 2 for view in views):
        shapes = [list(view.shape) for view in views]
        raise ValueError(f"FisherMonitor needs two or more views [n, d], but got shapes {shapes}")
    z = torch.stack([view.detach() for view in arguments.checked_views(views, least_rows=0)])
    return (z if widest_type(z.device) == torch.float64 else z.cpu()).double()


def _in_own_span(z: Tensor) -> Tensor:
    """The same lengths and angles, in no more columns than there are rows."""
    return qr_of_rows(z.flatten(0, 1), mode="r")[1].unflatten(0, z.shape[:2])


def _agreed(ranks: Sequence[tuple[_Layout | None, int]]) -> tuple[_Layout | None, int]:
    """The ranks' layout and all samples, so that one without rows joins in and all raise alike."""
    layouts = sorted({each for each, _ in ranks if each is not None})
    if len(layouts) > 1:
        raise ValueError(f"the ranks' monitors hold {' and '.join(map(str, layouts))}")
    return layouts[0] if layouts else None, sum(count for _, count in ranks)


def _scores(plain: ClassMoments, fisher: ClassMoments, reg: float) -> dict[str, Any]:
    # The moments are sums, so each ridge is scaled up by what its definition divides them by.
    ridge, delta = reg * fisher.rows / 2, _DELTA * (plain.rows - plain.samples)
    if (plain.within + plain.between + plain.mean.square()).isfinite().all():
        spectrum, null_spectra = fisher.spectrum(ridge), fisher.null_spectra(ridge)
        lidar, null_lidar = _lidar(plain.spectrum(delta)), _lidar(plain.null_spectra(delta))
        rankme = _effective_rank(plain.singular_values())
    else:
        null_spectra = torch.full((1, min(plain.samples - 1, len(plain.mean))), math.nan)
        spectrum, lidar, null_lidar, rankme = null_spectra[0], math.nan, math.nan, math.nan
    scatter = (fisher.within.trace() + fisher.between.trace()).item() * 2 / fisher.rows
    return {
        "lidar": lidar,
        "rankme": rankme,
        "loss": -spectrum.log1p().mean().item(),
        "spectrum": spectrum.tolist(),
        "chance_lidar": null_lidar,
        "chance_loss": -null_spectra.log1p().mean().item(),
        "chance_spectrum": null_spectra.mean(0).tolist(),
        "scatter": scatter,
        "reg_outweighs_scatter": scatter < reg,
        "samples": plain.samples,
    }


def _lidar(spectra: Tensor) -> float:
    return _effective_rank(spectra.where(spectra > _LEAST_EIGENVALUE, 0))


def _effective_rank(values: Tensor) -> float:
    """The exponential of the entropy of the values' shares, or 0 of zeros; a mean over draws."""
    total = values.sum(-1, keepdim=True)
    ranks = torch.special.entr(values / total).sum(-1, keepdim=True).exp()
    return ranks.where(total > 0, 0).mean().item()
