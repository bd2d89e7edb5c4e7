"""Checks that no eigenvalue above the ones found was missed.

Let σ lie a margin above the last eigenvalue found. Nothing was missed if ``σ - contrast`` has no
more negative eigenvalues than the search's basis shows, that is, if its Schur complement beside
that basis is positive definite. Conjugate gradients on the complement either meet a direction of
negative curvature, or cannot shrink their residual along a missed eigenvector. So a residual that
falls from a standard normal vector to a length δ leaves a chance below δ of a miss. The basis
holds both ends of the spectrum, so the complement is well conditioned and few steps do.
"""

import math

import numpy as np
from numpy.typing import NDArray

from fcl_ext.contrast._sweep.products import eigh, product
from fcl_ext.contrast._sweep.solvers.basis import Basis
from fcl_ext.contrast._sweep.solvers.rules import Pairs, Space
from fcl_ext.contrast._sweep.solvers.steps import Steps

# As a share of a pair's scale.
MARGIN = 0.01
CHANCE = 1e-3


def to_try(found: Pairs, problems: NDArray) -> NDArray:
    """Those of the problems whose check serves for them all, in the order of their α."""
    order = problems[np.argsort(found.alphas[problems, -1], kind="stable")]
    if found.alphas.shape[1] > 1 or len(order) < 3:
        return order
    # The top eigenvalue is convex in α, so a chord between two checked ones bounds the rest.
    alphas, values, scales = (each[order, 0] for each in found[:3])
    corners = [0]
    for last in range(2, len(order)):
        ends, between = [corners[-1], last], slice(corners[-1], last + 1)
        bounds = np.interp(alphas[between], alphas[ends], (values + MARGIN / 2 * scales)[ends])
        if (bounds > (values + MARGIN * scales)[between]).any():
            corners.append(last - 1)
    return order[[*corners, len(order) - 1]]


def check(
    found: Pairs,
    problems: NDArray,
    tries: NDArray,
    basis: Basis,
    space: Space,
    starts: NDArray,
    most_steps: int,
) -> Steps[tuple[dict[int, NDArray], NDArray]]:
    """A better direction for each problem that has one, and the problems that stay undecided.

    The basis must hold the vectors found. ``starts`` has ``tries`` standard normal vectors for
    each problem: the more there are, the less likely all of them miss an eigenvector.
    """
    k, dtype = found.alphas.shape[1], starts.dtype
    owners = np.repeat(problems, tries)
    alphas, shifts, scales, errors = (each[owners, -1] for each in found[:4])
    bounds = shifts + np.maximum(MARGIN / (2 if k == 1 else 1) * scales, 2 * errors)
    factors = np.c_[bounds, -np.ones_like(scales), alphas] / scales[:, None]
    matrices = np.stack([np.eye(basis.size), *basis.pencil])
    shifted = np.einsum("ps,smn->pmn", factors[np.cumsum(tries) - 1], matrices)
    values, axes = eigh(shifted)

    def along_basis(vectors: NDArray) -> NDArray:
        return product(basis.store[:, 0], vectors).T.astype(float)

    own = along_basis(np.concatenate(found.vectors[problems])).reshape(len(problems), k, -1)
    above = (np.linalg.eigvalsh(own @ shifted @ own.swapaxes(1, 2)) <= 0).sum(axis=1)
    if (shown := (values <= 0).sum(axis=1) > above).any():
        better = basis.combine(axes[shown, :, above[shown]])
        return dict(zip(problems[shown].tolist(), better, strict=True)), problems[:0]
    inverses = np.repeat(list(map(product, axes / values[:, None], axes)), tries, axis=0)

    def solved(inner: NDArray) -> NDArray:
        return np.einsum("pmn,pn->pm", inverses, inner)

    # Scaling both sides by a diagonal keeps the eigenvalues' signs, and narrows their range.
    diagonals = basis.without_spikes(space).preconditioner(alphas, shifts, scales)
    residuals = starts * np.sqrt(diagonals)
    residuals -= basis.mix(solved(along_basis(residuals)), factors)
    directions, squares = np.zeros_like(residuals), np.ones(len(owners))
    # The volume of a ball bounds the chance that normal numbers are all within its radius.
    enough = np.zeros(len(found.alphas))
    enough[problems] = [2 * (CHANCE * math.gamma(each / 2 + 1)) ** (2 / each) for each in tries]
    missed: dict[int, NDArray] = {}
    reciprocals = np.zeros(len(owners))
    for _ in range(most_steps):
        steepest = residuals / diagonals
        previous, squares = squares, _dots(residuals, steepest).clip(np.finfo(float).tiny)
        # The residuals are orthogonal, so their shortest mean is shorter than any of them.
        reciprocals += 1 / squares
        is_open = np.bincount(owners, 1 / reciprocals, len(enough)) > enough
        if not (live := is_open[owners] & ~np.isin(owners, list(missed))).all():
            state = owners, factors, inverses, diagonals, residuals, directions, steepest
            owners, factors, inverses, diagonals, residuals, directions, steepest = (
                each[live] for each in state
            )
            previous, squares, reciprocals = previous[live], squares[live], reciprocals[live]
        if not len(owners):
            break
        # The residual's part along the basis is only rounding, which would otherwise grow.
        inner = np.einsum("pms,ps->pm", basis.meet(steepest), factors) - along_basis(residuals)
        directions *= (squares / previous).astype(dtype)[:, None]
        directions += steepest
        directions -= basis.combine(solved(inner))
        target, background = yield directions
        shift, minus, alpha = factors.T.astype(dtype)[:, :, None]
        images = shift * directions + minus * target + alpha * background
        curvatures = _dots(directions, images)
        is_missed = curvatures <= 0
        missed.update(zip(owners[is_missed].tolist(), directions[is_missed], strict=True))
        images *= (squares / np.where(is_missed, np.inf, curvatures)).astype(dtype)[:, None]
        residuals -= images
    return missed, np.setdiff1d(owners, list(missed))


def _dots(first: NDArray, second: NDArray) -> NDArray:
    return np.einsum("pr,pr->p", first, second).astype(float)
