"""The loss of two gloo ranks' rows together, against gathering them and plain PyTorch."""

import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from unittest.mock import patch

import torch
import torch.distributed as dist
from torch import Tensor

from benchmarks.loss import rivals
from benchmarks.loss.embeddings import Step, random_views, step_of
from benchmarks.timing import markdown_table, milliseconds, ratio, shape_name, write
from fcl_ext import FisherLoss

RANKS, ROUNDS = 2, 11
HEADER = ["each rank's two views", "objective", "ms", "against eager"]
HEADER += ["ms, without gloo", "against eager, without gloo"]
# Each rank's views, the objective, and the steps in a turn, on which the ranks must agree.
CASES = [((256, 128), "logdet", 20), ((256, 128), "margin", 20), ((2560, 128), "logdet", 4)]
CASES += [((256, 1024), "logdet", 1)]


def gathered_loss(loss: Callable[..., Tensor], *views: Tensor) -> Tensor:
    """One all-gather. All ranks have the same loss, so the backward needs no other."""
    own = torch.stack(views)
    parts = [torch.empty_like(own) for _ in range(RANKS)]
    dist.all_gather(parts, own.detach())
    parts[dist.get_rank()] = own
    return RANKS * loss(*torch.cat(parts, 1))


def gather_own(parts: list[Tensor], own: Tensor) -> None:
    parts[:] = [own] * RANKS


def time_together(steps: list[Step], calls: int) -> list[float]:
    def turn(step: Step) -> float:
        dist.barrier()
        start = time.perf_counter()
        for _ in range(calls):
            step()
        return (time.perf_counter() - start) / calls

    _, *rounds = (list(map(turn, steps)) for _ in range(1 + ROUNDS))
    return list(map(statistics.median, zip(*rounds, strict=True)))


def row(shape: tuple[int, int], objective: str, calls: int) -> list[str]:
    views = random_views(RANKS, *shape)[:, dist.get_rank()]
    ours = step_of(FisherLoss(objective=objective, gather_distributed=True), views)
    plain = step_of(partial(gathered_loss, partial(rivals.fisher_loss, objective=objective)), views)
    found, expected = torch.cat(ours()), torch.cat(plain())
    assert (found - expected).norm() < 1e-3 * expected.norm(), "the rivals do different jobs"
    whole = time_together([ours, plain], calls)
    with patch.multiple(dist, all_reduce=lambda _: None, all_gather=gather_own):
        alone = time_together([ours, plain], calls)
    cells = [
        cell for own, other in (whole, alone) for cell in (milliseconds(own), ratio(other, own))
    ]
    return [shape_name(*shape), objective, *cells]


def run_rank(rank: int, folder: str) -> None:
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=RANKS)
    rows = [row(*case) for case in CASES]
    dist.destroy_process_group()
    if rank == 0:
        write(
            "loss_ranks",
            "The Fisher loss across processes",
            f"Forward and backward in float32, in {RANKS} gloo processes on one machine. The rival "
            "gathers all rows and then takes the loss in eager PyTorch. The last two columns leave "
            "out the one collective that each makes, whose threads compete for the two cores.",
            markdown_table(HEADER, rows),
        )


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(run_rank, (folder,), RANKS)


if __name__ == "__main__":
    main()
