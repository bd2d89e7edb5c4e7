"""What the benchmarks share: the clock, the machine's name, and the forms of figures."""

import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

import torch

import fcl_ext
from fcl_ext.doctor.clock import time_in_turn as time_in_turn
from fcl_ext.doctor.machine import processor_name

RESULTS = Path(__file__).resolve().parent / "results"


def machine() -> str:
    """The hardware and software behind a figure."""
    return (
        f"{processor_name()}, {torch.get_num_threads()} threads, "
        f"{fcl_ext.build_info()['isa']}, torch {torch.__version__}"
    )


def script() -> str:
    """The running benchmark, as ``python -m`` takes it."""
    path = Path(sys.argv[0]).resolve().relative_to(RESULTS.parents[1])
    return ".".join(path.with_suffix("").parts)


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


def write(name: str, title: str, *parts: str) -> None:
    """Writes a page of results under its command and hardware, and shows it."""
    head = f"# {title}", f"`python -m {script()}`; {machine()}."
    text = "\n\n".join(part.rstrip() for part in (*head, *parts)) + "\n"
    (RESULTS / f"{name}.md").write_text(text, encoding="utf-8")
    print(text)
