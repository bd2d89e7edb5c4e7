"""The private operators for CUDA problems too large for one block, on cuBLAS and cuSOLVER.

The native kernels call these. They work in float64, which neither TF32 nor autocast can touch and
which needs no second attempt, so that only ``eigh`` reads the host.
"""

from fcl_ext.ops.large import eigh, fisher, scatter  # noqa: F401
