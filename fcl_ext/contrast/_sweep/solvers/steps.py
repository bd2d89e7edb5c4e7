"""Iterations that ask for their products with a pencil, so that several can share each pass.

An iteration yields vectors, [b, r], and is sent [2, b, r]: their products with the target and with
the background.
"""

from collections.abc import Callable, Generator, Iterable
from itertools import islice
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from fcl_ext._common.ranks import ALONE, Ranks

Result = TypeVar("Result")
Steps = Generator[np.ndarray, np.ndarray, Result]
# Takes vectors for some of the iterations, by their numbers, and gives the products in that order.
Multiply = Callable[[dict[int, NDArray]], list[NDArray]]

# A pass over the non-zeros serves this many float32 vectors for the price of one.
LANES = 16
# The iterations under way at a time, and the passes' worth of vectors that each one may hold.
MOST_RUNNING, BLOCKS_IN_BASIS = 24, 8
# One that has the passes to itself can afford more, and so mostly ends without a restart.
BLOCKS_IN_LONE_BASIS = 12


def run_together(
    iterations: Iterable[Steps[Result]],
    multiply: Multiply,
    ranks: Ranks = ALONE,
    on_finish: Callable[[int], object] = lambda count: None,
) -> list[Result]:
    """Every iteration's result.

    Only the first rank iterates. The others lend their rows to its products, so that rounding
    cannot lead two machines to different steps.
    """
    waiting = enumerate(iterations if ranks.own == 0 else ())
    running: dict[int, Steps[Result]] = {}
    answers: dict[int, Any] = {}
    requests: dict[int, NDArray] = {}
    results: dict[int, Result] = {}
    while True:
        with ranks.failing_together():
            while True:
                for number in sorted(running.keys() - requests):
                    try:
                        requests[number] = running[number].send(answers.pop(number, None))
                    except StopIteration as finished:
                        results[number] = finished.value
                        del running[number]
                        on_finish(len(results))
                # Each iteration under way holds a basis, so another joins only to fill lanes.
                if len(running) == MOST_RUNNING or sum(map(len, requests.values())) >= 3 * LANES:
                    break
                running.update(islice(waiting, 1))
                if len(running) == len(requests):
                    break
        if not (served := ranks.from_first(_filling_lanes(requests))):
            return ranks.from_first([results[number] for number in sorted(results)])
        answers = dict(zip(served, multiply(served), strict=True))
        requests = {number: each for number, each in requests.items() if number not in served}


def _filling_lanes(requests: dict[int, NDArray]) -> dict[int, NDArray]:
    """The oldest requests, as far as they fill whole passes, in the order of their numbers."""
    sizes = list(map(len, requests.values()))
    room = LANES * max(sum(sizes) // LANES, -(-max(sizes, default=0) // LANES))
    served = []
    for number, size in zip(requests, sizes, strict=True):
        if size <= room:
            served.append(number)
            room -= size
    return {number: requests[number] for number in sorted(served)}
