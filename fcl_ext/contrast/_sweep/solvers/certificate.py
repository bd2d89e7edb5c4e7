"""Checks that no eigenvalue above the ones found was missed.

Let σ lie a margin above the last eigenvalue found. Nothing was missed if ``σ - contrast`` is
positive definite beside the vectors found. Conjugate gradients on that matrix either meet a
direction of negative curvature, or cannot shrink their residual along a missed eigenvector. So a
residual that falls from a standard normal vector to a length δ leaves a chance below δ of a miss.
"""

import numpy as np
from numpy.typing import NDArray

from fcl_ext.contrast._sweep.solvers.rules import Pairs, Space
from fcl_ext.contrast._sweep.solvers.steps import LANES, Steps

# As a share of a pair's scale.
MARGIN = 0.01
CHANCE = 1e-3


def check(
    found: Pairs, problems: NDArray, space: Space, rng: np.random.Generator, most_steps: int
) -> Steps[tuple[dict[int, NDArray], NDArray]]:
    """A better direction for each problem that has one, and the problems that stay undecided."""
    missed: dict[int, NDArray] = {}
    k, margin = found.alphas.shape[1], MARGIN
    if k == space.varies.sum():
        return missed, problems[:0]
    tried = problems
    if k == 1:
        margin /= 2
        tried = _corners(found, problems, margin)
    tried = tried[np.argsort(found.alphas[tried, -1], kind="stable")]
    undecided: list[int] = []
    for start in range(0, len(tried), LANES):
        some = tried[start : start + LANES]
        undecided += yield from _descend(found, some, space, rng, margin, most_steps, missed)
    # With one vector, an undecided corner leaves its neighbours undecided too.
    return missed, problems if undecided and k == 1 else np.array(undecided, int)


def _corners(found: Pairs, problems: NDArray, margin: float) -> NDArray:
    """The top eigenvalue is convex in α, so a chord between two checked ones bounds the rest."""
    order = problems[np.argsort(found.alphas[problems, 0], kind="stable")]
    alphas, values, scales = (each[order, 0] for each in found[:3])
    corners = [0] if len(order) else []
    for last in range(2, len(order)):
        ends, between = [corners[-1], last], slice(corners[-1], last + 1)
        bounds = np.interp(alphas[between], alphas[ends], (values + margin * scales)[ends])
        if (bounds > (values + 2 * margin * scales)[between]).any():
            corners.append(last - 1)
    return order[corners + [len(order) - 1] * (len(order) > 1)]


def _descend(
    found: Pairs,
    problems: NDArray,
    space: Space,
    rng: np.random.Generator,
    margin: float,
    most_steps: int,
    missed: dict[int, NDArray],
) -> Steps[list[int]]:
    """Conjugate gradients, a problem to a lane. Returns the problems that run out of steps."""
    dtype = space.diagonals.dtype
    alphas, shifts, scales, errors = (each[problems, -1] for each in found[:4])
    bounds = shifts + np.maximum(margin * scales, 2 * errors)
    factors = (np.c_[bounds, -np.ones_like(scales), alphas] / scales[:, None]).astype(dtype)
    # Scaling both sides by a diagonal keeps the eigenvalues' signs, and narrows their range.
    weights = space.preconditioner(alphas, shifts, scales) ** -0.5
    duals = np.linalg.qr((found.duals[problems] * weights[:, None]).swapaxes(1, 2))[0]
    duals = np.ascontiguousarray(duals.swapaxes(1, 2)) * space.varies

    def beside_found(vectors: NDArray) -> NDArray:
        vectors -= np.einsum("pk,pkr->pr", np.einsum("pkr,pr->pk", duals, vectors), duals)
        return vectors

    residuals = beside_found(space.random(len(problems), rng))
    directions, squares = residuals.copy(), _dots(residuals, residuals)
    for _ in range(most_steps):
        vectors = directions * weights
        target, background = yield vectors
        images = factors[:, :1] * vectors + factors[:, 1:2] * target + factors[:, 2:] * background
        images *= weights
        curvatures = _dots(directions, images)
        is_missed = curvatures <= 0
        missed.update(zip(problems[is_missed].tolist(), vectors[is_missed], strict=True))
        residuals -= (squares / np.where(is_missed, np.inf, curvatures))[:, None] * images
        previous, squares = squares, _dots(beside_found(residuals), residuals)
        directions *= (squares / previous)[:, None]
        directions += residuals
        if not (live := ~is_missed & (squares > CHANCE**2)).all():
            state = problems, factors, weights, duals, residuals, directions, squares
            problems, factors, weights, duals, residuals, directions, squares = (
                each[live] for each in state
            )
        if not len(problems):
            break
    return problems.tolist()


def _dots(first: NDArray, second: NDArray) -> NDArray:
    return np.einsum("pr,pr->p", first, second)
