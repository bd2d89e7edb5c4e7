"""Times rivals in turn within one run, so that a machine's drift cancels in their ratios."""

import statistics
import time
from collections.abc import Callable, Mapping


def time_in_turn(
    rivals: Mapping[str, Callable[[], object]], rounds: int = 7, seconds_per_turn: float = 0.05
) -> dict[str, float]:
    """Each rival's seconds per call: the median over its turns, after one turn to warm up."""
    turns: dict[str, list[float]] = {name: [] for name in rivals}
    for _ in range(1 + rounds):
        for name, call in rivals.items():
            calls, start = 0, time.perf_counter()
            while calls == 0 or time.perf_counter() - start < seconds_per_turn:
                call()
                calls += 1
            turns[name].append((time.perf_counter() - start) / calls)
    return {name: statistics.median(seconds[1:]) for name, seconds in turns.items()}
