"""Times rivals in turn within one run, so that a machine's drift cancels in their ratios."""

import platform
import statistics
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

import torch

import fcl_ext

RESULTS = Path(__file__).parent / "results"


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


def machine() -> str:
    """The hardware and software behind a figure."""
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    names = [line.partition(": ")[2] for line in lines if line.startswith("model name")]
    return (
        f"{names[0] if names else platform.machine()}, {torch.get_num_threads()} threads, "
        f"{fcl_ext.build_info()['isa']}, torch {torch.__version__}"
    )


def milliseconds(seconds: float) -> str:
    """To three digits."""
    return f"{float(f'{1e3 * seconds:.3g}'):,g}"


def ratio(longer: float, shorter: float) -> str:
    return f"{longer / shorter:,.1f}×"


def shape_name(*shape: int) -> str:
    """As in "64 of 128 × 32", for a batch of matrices."""
    *batch, n, d = shape
    return " of ".join([*(f"{size:,}" for size in batch), f"{n:,} × {d:,}"])


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)
