"""The top eigenpairs of many contrasts of one pencil, from products alone.

This is Davidson's method with one basis for all contrasts. The two products of each basis vector
give every contrast its small eigenproblem, and what one contrast adds serves its neighbours.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fcl_ext.contrast._sweep.solvers import certificate
from fcl_ext.contrast._sweep.solvers.basis import Basis
from fcl_ext.contrast._sweep.solvers.rules import Pairs, Rule, Space
from fcl_ext.contrast._sweep.solvers.steps import LANES, Steps

# For each window of problems.
MOST_STEPS = 4000
_MOST_ROUGH_STEPS = 200
_ROUGH_TOLERANCE = 1e-2
_BLOCKS_IN_BASIS = 6
# A residual cannot fall much below this many ε of the matrices' norm.
_ROUNDING = 4


class Problems(NamedTuple):
    """The top k pairs that ``rule`` gives for each parameter."""

    rule: Rule
    parameters: NDArray  # [q]
    k: int  # at most the number of varying columns
    space: Space
    # For a refit: stops early, and takes on trust that the pairs are the top ones.
    is_rough: bool = False

    @property
    def tolerance(self) -> float:
        """The greatest residual, as a share of a pair's scale."""
        epsilon = float(np.finfo(self.space.diagonals.dtype).eps)
        return _ROUGH_TOLERANCE if self.is_rough else epsilon**0.5 / 20


def search(problems: Problems) -> Steps[tuple[Pairs, NDArray]]:
    """The pairs, and a mask of the problems whose pairs have converged and are the top ones."""
    q, k, rng = len(problems.parameters), problems.k, np.random.default_rng(0)
    found, sure = Pairs.empty(q, k, problems.space), np.zeros(q, bool)
    start = problems.space.random(max(k, min(LANES, q * k * k)), rng)
    yield from _Search(problems, found, sure).converge(_spread_out(problems.parameters), start)
    # Each round brings an eigenvalue that was missed.
    for _ in range(0 if problems.is_rough else k + 8):
        missed, undecided = yield from certificate.check(
            found, np.flatnonzero(sure), problems.space, rng, MOST_STEPS
        )
        sure[undecided] = False
        if not missed:
            return found, sure
        for at, direction in missed.items():
            start = np.vstack([found.vectors[at], direction])
            yield from _Search(problems, found, sure).converge([at], start)
    return found, np.full(q, problems.is_rough)


class _Search:
    """Fills in ``found``, and marks in ``converged`` the problems whose residuals are small."""

    def __init__(self, problems: Problems, found: Pairs, converged: NDArray) -> None:
        self._problems, self._found, self._converged = problems, found, converged
        self._block = max(LANES, problems.k)
        self._basis = Basis(problems.space, _BLOCKS_IN_BASIS * self._block)

    def converge(self, pending: list[int], directions: NDArray) -> Steps[None]:
        """Extends the basis, from these directions on, for a window of problems at a time."""
        problems, basis = self._problems, self._basis
        most_steps = _MOST_ROUGH_STEPS if problems.is_rough else MOST_STEPS
        steps = np.zeros(len(problems.parameters), int)
        active: list[int] = []
        previous = current = np.zeros((0, 0))
        while pending:
            if basis.lacks_room_for(len(directions)):
                self._restart(active, previous)
                current = np.zeros((0, 0))
            is_stalled = not (yield from basis.extend(directions))
            steps[active] += most_steps if is_stalled else 1
            previous, directions = current, directions[:0]
            while pending and not len(directions):
                active = pending[: self._block // problems.k]
                directions, current, ended = self._examine(active, steps[active] >= most_steps)
                pending = [*np.array(active)[~ended].tolist(), *pending[len(active) :]]

    def _examine(self, active: list[int], give_up: NDArray) -> tuple[NDArray, NDArray, NDArray]:
        """New directions, the present vectors' coefficients, and which problems have ended."""
        (rule, parameters, k, space, _), basis = self._problems, self._basis
        pencil = basis.pencil
        solutions = rule(pencil[0], pencil[1], parameters[active], k)
        alphas, shifts = solutions.alphas.ravel(), solutions.shifts.ravel()
        flat = solutions.vectors.reshape(-1, basis.size)
        # A vector along which nothing varies still needs a scale.
        variances = np.einsum("spm,pm->sp", flat @ pencil, flat).clip(0)
        variances += 1e-3 * space.diagonals.mean(axis=1, dtype=np.float64)[:, None]
        scales = variances[0] + alphas * variances[1]

        residuals = basis.mix(flat, np.c_[-shifts, np.ones(len(flat)), -alphas])
        norms = basis.norms[0] + alphas * basis.norms[1]
        rounding = _ROUNDING * float(np.finfo(residuals.dtype).eps) * norms
        errors = np.maximum(self._problems.tolerance * scales, rounding)
        residuals /= errors[:, None].astype(residuals.dtype)
        small = (np.einsum("pr,pr->p", residuals, residuals) <= 1) | basis.is_complete
        self._converged[active] = small.reshape(-1, k).all(axis=1)
        ended = self._converged[active] | give_up
        for at in np.flatnonzero(ended):
            own, ridge = slice(at * k, (at + 1) * k), solutions.ridges[at]
            vectors = basis.combine(flat[own])
            duals = basis.mix(flat[own], np.tile([ridge, 0, 1], (k, 1))) if ridge else vectors
            parts = alphas[own], shifts[own], scales[own], errors[own], vectors, duals
            for whole, part in zip(self._found, parts, strict=True):
                whole[active[at]] = part

        live = ~small & ~np.repeat(ended, k)
        directions = residuals[live]
        directions /= space.preconditioner(alphas[live], shifts[live], scales[live])
        return directions, flat, ended

    def _restart(self, active: list[int], previous: NDArray) -> None:
        """Keeps the present and previous vectors, which is as good as conjugate directions, and
        fills up with the next best ones."""
        (rule, parameters, k, _, _), basis = self._problems, self._basis
        spare = 4 * max(1, self._block // k // len(active))
        count, pencil = min(k + spare, basis.size), basis.pencil
        vectors = rule(pencil[0], pencil[1], parameters[active], count).vectors
        previous = np.pad(previous, ((0, 0), (0, basis.size - previous.shape[1])))
        kept = np.linalg.qr(np.vstack([*vectors[:, :k], previous]).T)[0].T
        rest = (vectors[:, k:] / np.arange(1, count - k + 1)[:, None]).reshape(-1, basis.size)
        _, lengths, axes = np.linalg.svd(rest - rest @ kept.T @ kept, full_matrices=False)
        kept = np.vstack([kept, axes[lengths > 1e-3]])[: basis.capacity * 5 // 8]
        basis.shrink(np.linalg.qr(kept.T)[0].T)


def _spread_out(parameters: NDArray) -> list[int]:
    """Their indices, such that every beginning of the list covers the whole range evenly."""
    order = np.argsort(-parameters, kind="stable")
    steps = np.arange(len(order))
    coarseness = np.where((steps == 0) | (steps == len(order) - 1), len(order), steps & -steps)
    return order[np.argsort(-coarseness, kind="stable")].tolist()
