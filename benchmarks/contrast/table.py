"""Table 1 of the ccPCA supplement: one sweep over 40 values of α, on one thread and on all."""

from collections.abc import Callable
from functools import partial
from timeit import timeit

import torch

from benchmarks.contrast import peers as contrast_peers
from benchmarks.contrast.data import ALPHAS, SHAPES, uniform
from benchmarks.floors import ccpca_floor, describe_ceilings
from benchmarks.timing import (
    RESULTS,
    machine,
    markdown_table,
    milliseconds,
    ratio,
    shape_name,
    time_in_turn,
)
from fcl_ext.contrast import _reference


def on_threads(threads: int, call: Callable[..., object], *arguments: object) -> None:
    if torch.get_num_threads() != threads:
        torch.set_num_threads(threads)
    call(*arguments)


def measure(n: int, d: int, counts: list[int]) -> dict[str, float]:
    arguments = *uniform(n, d), ALPHAS
    ours, plain = (
        {f"{name} {count}": partial(on_threads, count, call, *arguments) for count in counts}
        for name, call in (("ours", torch.ops.fcl.ccpca), ("plain", _reference.ccpca))
    )
    if d < 1000:
        return time_in_turn(ours | plain, rounds=5)
    # The plain sweep takes seconds here, so it gets a single call.
    return time_in_turn(ours, rounds=5) | {name: timeit(plain[name], number=1) for name in plain}


def main() -> None:
    most, peers = torch.get_num_threads(), contrast_peers.load()
    ceilings = describe_ceilings()  # Measured before the number of threads changes.
    tables: dict[int, list[list[str]]] = {most: [], 1: []}
    for n, d in SHAPES:
        seconds = measure(n, d, sorted(tables))
        for count, table in tables.items():
            ours, plain = seconds[f"ours {count}"], seconds[f"plain {count}"]
            cells = (contrast_peers.cell(peer, n, d, count) for peer in contrast_peers.PEERS)
            theirs = [peers["seconds"].get(cell) for cell in cells]
            times = (milliseconds(each) if each else "not run" for each in (ours, plain, *theirs))
            table.append([shape_name(n, d), *times, ratio(plain, ours)])
            if count > 1:
                table[-1] += ratio(seconds["ours 1"], ours), ratio(ours, ccpca_floor(n, d))
            print(count, *table[-1], flush=True)

    names = [f"{peer} {peers.get('versions', {}).get(peer, '')}" for peer in contrast_peers.PEERS]
    header = ["n × d", "fcl-ext", "PyTorch", *names]
    header += "against PyTorch", "against one thread", "over floor"
    text = (
        "# One ccPCA sweep\n\n`python -m benchmarks.contrast.table`, after "
        f"`python -m benchmarks.contrast.peers`; {machine()}.\n"
        "Milliseconds for 40 values of α on uniform float32 rows, half of them the cluster.\n"
        f"{ceilings}\n"
    )
    for count, table in tables.items():
        text += f"\n## Threads: {count}\n\n{markdown_table(header[: len(table[0])], table)}"
    (RESULTS / "contrast_table.md").write_text(text)


if __name__ == "__main__":
    main()
