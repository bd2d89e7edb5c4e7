"""The processes over which a table's rows are sharded: this one alone, or torch.distributed's."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

import torch
import torch.distributed as dist
from numpy.typing import NDArray

Value = TypeVar("Value")


def _collective_device() -> str:
    """A kind of device that the process group serves, and the CPU if it can."""
    # The backend's name is "undefined" unless the user gave one. This reads "cuda:nccl,cpu:gloo".
    served = [pair.partition(":")[0] for pair in dist.get_backend_config().split(",")]
    return "cpu" if "cpu" in served else served[0]


class Ranks(NamedTuple):
    """Every rank must call the same methods in the same order."""

    own: int = 0
    size: int = 1

    @classmethod
    def of(cls, distributed: bool) -> "Ranks":
        if not distributed:
            return cls()
        if not (dist.is_available() and dist.is_initialized()):
            raise RuntimeError("distributed=True needs torch.distributed.init_process_group first")
        return cls(dist.get_rank(), dist.get_world_size())

    def gather(self, value: Value) -> list[Value]:
        values = [value] * self.size
        if self.size > 1:
            dist.all_gather_object(values, value)
        return values

    def reduce(self, array: NDArray, operation: str = "SUM") -> None:
        """Replaces a contiguous array by the ranks' SUM, MIN or MAX."""
        if self.size > 1:
            host = torch.from_numpy(array)
            tensor = host.to(_collective_device())
            dist.all_reduce(tensor, getattr(dist.ReduceOp, operation))
            host.copy_(tensor)

    def check_same(self, **values: Any) -> None:
        first, *others = self.gather(values)
        for rank, theirs in enumerate(others, 1):
            for name, value in theirs.items():
                if value != first[name]:
                    raise ValueError(
                        f"the ranks must agree on {name}, but rank 0 has {first[name]!r} "
                        f"and rank {rank} has {value!r}"
                    )

    @contextmanager
    def failing_together(self) -> Iterator[None]:
        """An error on one rank is raised on all, where the others would wait for it in vain."""
        try:
            yield
        except Exception as error:
            self.gather(f"{type(error).__name__}: {error}")
            raise
        for rank, failure in enumerate(self.gather("")):
            if failure:
                raise ValueError(f"rank {rank} failed with {failure}")


ALONE = Ranks()
