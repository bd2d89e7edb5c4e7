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

from benchmarks.floors import loss_floor
from benchmarks.loss import rivals
from benchmarks.loss.embeddings import Step, random_views, step_of
from benchmarks.loss.speed import Idle
from benchmarks.timing import markdown_table, milliseconds, ratio, shape_name, write
from fcl_ext import FisherLoss
from fcl_ext._common.ranks import Ranks

RANKS, ROUNDS = 2, 31
HEADER = ["each rank's two views", "objective", "ms", "against eager", "floor against eager"]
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


def idle_loss(*views: Tensor) -> Tensor:
    """Autograd and the ranks' sum of two scatter matrices, with no arithmetic."""
    Ranks.if_running().sum(torch.zeros(2, views[0].shape[1] ** 2))
    return Idle.apply(*views)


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
    *whole, idle = time_together([ours, plain, step_of(idle_loss, views)], calls)
    floor = idle + loss_floor(*shape)
    silent = {"all_reduce": lambda _: None, "all_to_all_single": Tensor.copy_}
    with patch.multiple(dist, all_gather=gather_own, **silent):
        alone = time_together([ours, plain], calls)
    timed, apart = ([milliseconds(own), ratio(other, own)] for own, other in (whole, alone))
    return [shape_name(*shape), objective, *timed, ratio(whole[1], floor), *apart]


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
            "gathers all rows and then takes the loss in eager PyTorch. The floor is a function "
            "that only makes our collective, plus [the floor](../../docs/performance.md#floors) of "
            "one rank's own rows. The last two columns leave out the one collective that each "
            "makes, whose threads compete for the two cores.",
            markdown_table(HEADER, rows),
        )


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(run_rank, (folder,), RANKS)


if __name__ == "__main__":
    main()
