"""The six Fisher operators in plain PyTorch, with the same names and arguments."""

from fcl_ext.ops.reference import (
    class_scatter,
    fisher_loss,
    fisher_spectrum,
    generalized_eigh,
    scatter,
    spectral_loss,
)

__all__ = [
    "class_scatter",
    "fisher_loss",
    "fisher_spectrum",
    "generalized_eigh",
    "scatter",
    "spectral_loss",
]
