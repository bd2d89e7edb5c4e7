"""The top eigenpairs of many contrasts of one pencil, from products alone.

This is Davidson's method with one basis for all contrasts. The two products of each basis vector
give every contrast its small eigenproblem, and what one contrast adds serves its neighbours.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fcl_ext.contrast._sweep.products import eigh
from fcl_ext.contrast._sweep.solvers import balancing, certificate
from fcl_ext.contrast._sweep.solvers.basis import Basis
from fcl_ext.contrast._sweep.solvers.rules import Pairs, Rule, Space, differences
from fcl_ext.contrast._sweep.solvers.steps import (
    BLOCKS_IN_BASIS,
    BLOCKS_IN_LONE_BASIS,
    LANES,
    Steps,
)

# For each window of problems.
MOST_STEPS = 4000
_MOST_ROUGH_STEPS, _SLOW_STEPS = 300, 16
# Rounding alone leaves no residual of more than this many ε of the matrices' norm.
_ROUNDING = 64
# Where rounding keeps a pair from the tolerance, it may still be this share of its scale.
_MOST_BLUR = 5e-4
# Near the rounding of the matrices' norm, a residual has this many steps to fall by a third.
_PATIENCE = 10
SPIKES = 16


class Accuracy(NamedTuple):
    tolerance: float  # the greatest residual, as a share of a pair's scale
    is_checked: bool  # whether to make sure that no greater eigenvalue was missed
    # A pair that takes long has others crowding it, so its vector says little. This may then do.
    slow_tolerance: float = 0

    @classmethod
    def of_results(cls, dtype: DTypeLike) -> "Accuracy":
        return cls(float(np.finfo(dtype).eps) ** 0.5 / 20, True)


FOR_CHOOSING, FOR_REFITS = Accuracy(3e-3, False, 3e-2), Accuracy(1e-2, False)


class Problems(NamedTuple):
    """The top k pairs that ``rule`` gives for each parameter."""

    rule: Rule
    parameters: NDArray  # [q]
    k: int  # at most the number of varying columns
    space: Space
    accuracy: Accuracy
    # The vectors to add at a step. Fewer need fewer products in all, if others fill the passes.
    lanes: int = LANES


class Outcome(IntEnum):
    UNFINISHED = 0
    BLURRED = 1  # converged as far as rounding allows, which is not small beside the pair
    SURE = 2


class Search:
    """Fills in the pairs ``found``, and each problem's entry in ``outcomes``."""

    def __init__(self, problems: Problems) -> None:
        q, k = len(problems.parameters), problems.k
        self._problems, self._rng = problems, np.random.default_rng(0)
        self._block = max(problems.lanes, k)
        self.found, self.outcomes = Pairs.empty(q, k, problems.space), np.zeros(q, int)
        blocks = BLOCKS_IN_LONE_BASIS if problems.lanes == LANES else BLOCKS_IN_BASIS
        self.basis = Basis(problems.space, (blocks if q * k > 4 else 5) * max(LANES, k))
        self._is_narrow = problems.space.diagonals.dtype == np.float32
        # A check that fails in float32 may well pass in float64.
        self._undecided = Outcome.BLURRED if self._is_narrow else Outcome.UNFINISHED

    def run(self, guesses: NDArray | None = None) -> Steps[None]:
        """Starts from what the basis holds and these vectors. Only a check can vouch for those."""
        (_, parameters, k, space, accuracy, _), basis = self._problems, self.basis
        if guesses is not None:
            guesses = guesses[: 2 * max(LANES, k)].astype(space.diagonals.dtype)
        yield from basis.extend(self._start() if guesses is None else guesses)
        if guesses is not None and not accuracy.is_checked:
            yield from basis.extend(self._start()[-2:])
        for side in basis.spiked_sides:
            yield from basis.extend(basis.store[-self._block :, 1 + side].copy())
        while basis.size < k:
            yield from basis.extend(space.random(k - basis.size, self._rng))
        yield from self._converge(_spread_out(parameters))
        # Each round brings an eigenvalue that was missed.
        for _ in range(k + 8 if accuracy.is_checked else 0):
            if not (missed := (yield from self._check())):
                return
            for at, direction in missed.items():
                yield from self._extend(np.vstack([self.found.vectors[at], direction]), [at])
                yield from self._converge([at])
        if accuracy.is_checked:
            self.outcomes[:] = self._undecided

    def essentials(self) -> NDArray:
        """A store for later searches of this pencil to adopt."""
        if self.basis.size > 3 * LANES:
            self._restart([0], None, 3 * LANES)
        return self.basis.store.copy()

    def _start(self) -> NDArray:
        rule, parameters, k, space, *_ = self._problems
        start = space.random(min(self._block, len(parameters) * k * k + 1), self._rng)
        # No column gets more of a start's variance than a typical one, however wide it is.
        sizes = space.diagonals[0] + space.diagonals[1]
        start /= np.sqrt(sizes.clip(np.median(sizes[space.varies])))
        if rule is differences:
            # A great α often leaves one column on top, of which a random vector has little.
            contrast = space.diagonals[0] - parameters.max() * space.diagonals[1]
            start[-1] = np.arange(len(sizes)) == np.where(space.varies, contrast, -np.inf).argmax()
        return start

    def _check(self) -> Steps[dict[int, NDArray]]:
        found, k, space = self.found, self._problems.k, self._problems.space
        # A blurred pair is going to be found again, in float64 or with its columns balanced.
        is_final = self.outcomes == Outcome.SURE
        for at in np.flatnonzero((self.outcomes == Outcome.BLURRED) & (not self._is_narrow)):
            is_final[at] = not balancing.is_unbalanced(space.sizes(found.alphas[at, :1]))
        problems = np.flatnonzero(is_final)
        if not len(problems) or self.basis.is_complete:
            return {}
        tried = certificate.to_try(found, problems)
        missed: dict[int, NDArray] = {}
        at_once = min(LANES, 3 * max(LANES, k) // k)
        for some in np.array_split(tried, -(-len(tried) // at_once)):
            yield from self._extend(found.vectors[some].reshape(len(some) * k, -1), some.tolist())
            # Spare lanes go to the greatest α, whose checks take longest.
            lanes = self._problems.lanes // (2 if 4 * len(some) <= self._problems.lanes else 1)
            spare = max(0, lanes - len(some)) - 3 * np.arange(len(some))[::-1]
            tries = 1 + (spare if len(some) == 1 else spare.clip(0, 3))
            starts = space.random(tries.sum(), self._rng)
            better, undecided = yield from certificate.check(
                found,
                some,
                tries,
                self.basis,
                space,
                starts,
                MOST_STEPS // (8 if self._is_narrow else 1),
            )
            missed |= better
            # With one vector, an undecided problem leaves its neighbours undecided too.
            self.outcomes[problems if len(undecided) and k == 1 else undecided] = self._undecided
        return missed

    def _converge(self, pending: list[int]) -> Steps[None]:
        """Extends the basis for a window of problems at a time."""
        problems = self._problems
        most_steps = _MOST_ROUGH_STEPS if problems.accuracy == FOR_REFITS else MOST_STEPS
        progress = _Progress(len(problems.parameters), problems.k)
        previous = None
        while pending:
            active = pending[: self._block // problems.k]
            directions, current, ended = self._examine(active, progress, most_steps)
            pending = [*np.array(active)[~ended].tolist(), *pending[len(active) :]]
            if len(directions):
                will_restart = self.basis.lacks_room_for(len(directions))
                is_stalled = not (yield from self._extend(directions, active, previous))
                progress.step(active, is_stalled)
                previous = None if will_restart else current

    def _extend(
        self, directions: NDArray, active: list[int], previous: NDArray | None = None
    ) -> Steps[int]:
        if self.basis.lacks_room_for(len(directions)):
            self._restart(active, previous, self.basis.capacity * 5 // 8)
        return (yield from self.basis.extend(directions))

    def _examine(
        self, active: list[int], progress: "_Progress", most_steps: int
    ) -> tuple[NDArray, NDArray, NDArray]:
        """New directions, the present vectors' coefficients, and which problems have ended."""
        (rule, parameters, k, space, accuracy, _), basis = self._problems, self.basis
        pencil, dtype = basis.pencil, space.diagonals.dtype
        solutions = rule(pencil[0], pencil[1], parameters[active], k)
        alphas, shifts = solutions.alphas.ravel(), solutions.shifts.ravel()
        flat = solutions.vectors.reshape(-1, basis.size)
        vectors = basis.combine(flat)
        residuals = basis.mix(flat, np.c_[-shifts, np.ones(len(flat)), -alphas])

        def both(sides: NDArray) -> NDArray:
            return sides[0] + alphas * sides[1]

        epsilon, norms = float(np.finfo(dtype).eps), both(basis.norms)
        noise = epsilon * both(basis.magnitudes @ (flat**2).T) + np.finfo(float).eps * norms
        is_slow = np.repeat(progress.steps[active] >= _SLOW_STEPS, k)
        tolerance = np.maximum(accuracy.tolerance, is_slow * accuracy.slow_tolerance)
        blur = np.maximum(tolerance, _MOST_BLUR)
        variances = both(np.einsum("spm,pm->sp", flat @ pencil, flat).clip(0))
        # A vector along which nothing varies still needs a scale.
        scales = np.maximum(variances, noise / blur)
        lengths = _lengths(residuals, vectors, space.sizes(alphas), scales)
        errors = np.maximum(lengths, noise)

        small = (lengths <= np.maximum(tolerance * scales, noise)) | basis.is_complete
        is_idle = np.repeat(progress.is_idle(active, lengths, shifts, noise), k)
        is_hopeless = (noise > blur * variances) & self._is_narrow
        small |= (lengths <= _ROUNDING * epsilon * norms) & (is_idle | is_hopeless)
        small |= np.repeat(progress.is_stalled[active], k) & (
            self._is_narrow | (lengths <= blur * variances)
        )
        converged = small.reshape(-1, k).all(axis=1)
        is_sharp = (errors <= blur * variances).reshape(-1, k).all(axis=1)
        self.outcomes[active] = converged * np.where(is_sharp, Outcome.SURE, Outcome.BLURRED)
        ended = converged | progress.is_stalled[active] | (progress.steps[active] >= most_steps)
        for whole, part in zip(self.found, (alphas, shifts, scales, errors, vectors), strict=True):
            whole[np.array(active)[ended]] = part.reshape(len(active), k, *part.shape[1:])[ended]

        live = ~small & ~np.repeat(ended, k)
        directions, own = residuals[live], [alphas[live], shifts[live], scales[live]]
        if spare := self._spare_lanes(len(directions)):
            # The next pairs are what slows the last ones down, and here they ride for nothing.
            slow = np.flatnonzero(~ended)[:spare]
            count = min(k + spare // len(slow), basis.size)
            more = rule(pencil[0], pencil[1], parameters[active][slow], count)
            if more.vectors.shape[1] > k:
                a, s, vectors = (np.concatenate(each[:, k:]) for each in more)
                directions = np.r_[directions, basis.mix(vectors, np.c_[-s, np.ones(len(s)), -a])]
                extra = a, s, np.repeat(scales[slow * k + k - 1], len(s) // len(slow))
                own = list(map(np.concatenate, zip(own, extra, strict=True)))
        directions /= basis.without_spikes(space).preconditioner(*own)
        return directions, flat, ended

    def _spare_lanes(self, count: int) -> int:
        """What is left of the narrowest pass that serves this many vectors of a lone search."""
        widths = [each for each in (LANES // 4, LANES // 2, LANES) if 0 < count <= each]
        return widths[0] - count if widths and self._problems.lanes == LANES else 0

    def _restart(self, active: list[int], previous: NDArray | None, most: int) -> None:
        """Keeps the present and previous vectors, which is as good as conjugate directions, the
        background's widest directions, which slow every contrast, and then the next best ones."""
        (rule, parameters, k, *_), basis = self._problems, self.basis
        spare = 4 * max(1, LANES // k // len(active))
        count, pencil = min(k + spare, basis.size), basis.pencil
        vectors = rule(pencil[0], pencil[1], parameters[active], count).vectors
        wanted = [*vectors[:, :k]]
        if previous is not None:
            wanted.append(np.pad(previous, ((0, 0), (0, basis.size - previous.shape[1]))))
        wanted.append(eigh(pencil[1])[1].T[: -SPIKES - 1 : -1])
        kept = np.linalg.qr(np.vstack(wanted).T)[0].T
        rest = (vectors[:, k:] / np.arange(1, count - k + 1)[:, None]).reshape(-1, basis.size)
        _, lengths, axes = np.linalg.svd(rest - rest @ kept.T @ kept, full_matrices=False)
        kept = np.vstack([kept, axes[lengths > 1e-3]])[:most]
        basis.shrink(np.linalg.qr(kept.T)[0].T)


class _Progress:
    """For each problem, its steps, and how many of the last ones gained nothing."""

    def __init__(self, q: int, k: int) -> None:
        self.steps, self._idle = np.zeros((2, q), int)
        self.is_stalled = np.zeros(q, bool)  # Its last directions held nothing new.
        self._least, self._greatest = np.full((q, k), np.inf), np.full((q, k), -np.inf)

    def step(self, active: list[int], is_stalled: bool) -> None:
        self.steps[active] += 1
        self._idle[active] += 1
        self.is_stalled[active] = is_stalled

    def is_idle(
        self, active: list[int], lengths: NDArray, values: NDArray, noise: NDArray
    ) -> NDArray:
        lengths, values, noise = np.reshape([lengths, values, noise], (3, len(active), -1))
        has_fallen = lengths < 2 / 3 * self._least[active]
        # Among crowded eigenvalues, a residual stays long while its value still rises.
        has_risen = values > self._greatest[active] + 4 * noise
        self._least[active] = np.where(has_fallen, lengths, self._least[active])
        self._greatest[active] = np.where(has_risen, values, self._greatest[active])
        self._idle[active] *= ~(has_fallen | has_risen).any(axis=1)
        return self.is_stalled[active] | (self._idle[active] >= _PATIENCE)


def _lengths(residuals: NDArray, vectors: NDArray, sizes: NDArray, scales: NDArray) -> NDArray:
    """The residuals', with a column that is wider than the pair's own taken in its own units."""
    units = np.maximum(scales, np.einsum("pr,pr,pr->p", vectors, vectors, sizes))
    own = units.astype(sizes.dtype)[:, None]
    weighted = residuals / np.maximum(sizes, own, out=sizes)
    return np.sqrt(units * np.einsum("pr,pr->p", weighted, residuals))


def _spread_out(parameters: NDArray) -> list[int]:
    """Their indices, such that every beginning of the list covers the whole range evenly."""
    order = np.argsort(-parameters, kind="stable")
    steps = np.arange(len(order))
    coarseness = np.where((steps == 0) | (steps == len(order) - 1), len(order), steps & -steps)
    return order[np.argsort(-coarseness, kind="stable")].tolist()
