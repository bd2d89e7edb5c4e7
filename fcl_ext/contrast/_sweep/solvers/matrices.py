"""The problems on two formed matrices, each by the solver that the plan names."""

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, from_numpy

from fcl_ext.contrast._sweep import plan
from fcl_ext.contrast._sweep.products import product
from fcl_ext.contrast._sweep.solvers import direct

# Added to the background's variances, so that the trace ratio is finite where they vanish.
ETA = 1e-3
_MOST_NEWTON_STEPS = 100


def top_eigenpairs(
    target: Tensor, background: Tensor, alphas: Tensor, k: int
) -> tuple[Tensor, Tensor]:
    """Of ``target - α background``, for any symmetric matrices, so never by the iteration."""
    is_deflated = plan.matrix_solver(len(target), alphas.numpy(), k) == "deflation"
    return (direct.deflated if is_deflated else direct.factorised)(target, background, alphas, k)


def top_differences(
    target: NDArray, background: NDArray, alphas: NDArray, k: int
) -> tuple[NDArray, NDArray]:
    """The same of arrays: eigenvalues [q, k] and unit eigenvectors [q, k, r]."""
    values, vectors = top_eigenpairs(
        from_numpy(target), from_numpy(background), from_numpy(alphas), k
    )
    return values.numpy(), vectors.numpy()


def top_trace_ratio(target: NDArray, background: NDArray, k: int) -> float:
    """The greatest ``tr(Uᵀ target U) / tr(Uᵀ (background + η I) U)`` over orthonormal U.

    Taking the last ratio as the next α is Newton's method: it only rises, and ends quadratically.
    """
    alpha, tolerance = 0.0, np.sqrt(np.finfo(target.dtype).eps)
    for _ in range(_MOST_NEWTON_STEPS if k else 0):
        vectors = top_differences(target, background, np.array([alpha]), k)[1][0]
        above, below = (
            max(float((product(vectors, covariance) * vectors).sum(dtype=np.float64)), 0)
            for covariance in (target, background)
        )
        previous, alpha = alpha, max(alpha, above / (below + ETA * k))
        if alpha <= previous * (1 + tolerance):
            break
    return alpha
