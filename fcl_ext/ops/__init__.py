"""Registers the operators under ``torch.ops.fcl``. Nothing in this package is public."""

from fcl_ext.ops import library

library.load()

from fcl_ext.ops import contrast, eigh, fisher, large, scatter  # noqa: E402, F401
