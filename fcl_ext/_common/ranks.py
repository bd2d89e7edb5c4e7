"""The processes over which rows are sharded: this one alone, or torch.distributed's."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

import torch
import torch.distributed as dist
from numpy.typing import NDArray
from torch import Tensor

Value = TypeVar("Value")

# gloo's all-reduce passes messages round the ranks twice. Few bytes arrive sooner if each rank
# sends its own to all others at once.
_MOST_BYTES_SENT_TO_ALL = 2**20


def _has_group() -> bool:
    return dist.is_available() and dist.is_initialized()


def collective_device() -> str:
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
        if distributed and not _has_group():
            raise RuntimeError("distributed=True needs torch.distributed.init_process_group first")
        return cls.if_running(distributed)

    @classmethod
    def if_running(cls, wanted: bool = True) -> "Ranks":
        """The process group, if it is wanted and there is one, and else this process alone."""
        return cls(dist.get_rank(), dist.get_world_size()) if wanted and _has_group() else cls()

    def gather(self, value: Value) -> list[Value]:
        values = [value] * self.size
        if self.size > 1:
            dist.all_gather_object(values, value)
        return values

    def from_first(self, value: Value) -> Value:
        values = [value]
        if self.size > 1:
            dist.broadcast_object_list(values)
        return values[0]

    def gather_tensors(self, tensor: Tensor) -> list[Tensor]:
        """Of contiguous tensors that have the same shape on every rank."""
        parts = [torch.empty_like(tensor) for _ in range(self.size)]
        dist.all_gather(parts, tensor)
        return parts

    def sum(self, tensor: Tensor) -> Tensor:
        """The ranks' sum, alike to the bit on all of them. It overwrites a contiguous tensor."""
        if self.size == 1:
            return tensor
        tensor = tensor.contiguous()
        if not tensor.is_cpu or self.size * tensor.nbytes > _MOST_BYTES_SENT_TO_ALL:
            dist.all_reduce(tensor)
            return tensor
        copies = torch.stack([tensor] * self.size)
        dist.all_to_all_single(parts := torch.empty_like(copies), copies)
        first, second, *rest = parts.unbind()
        return functools.reduce(Tensor.add_, rest, torch.add(first, second, out=tensor))

    def reduce(self, array: NDArray, operation: str = "SUM") -> None:
        """Replaces a contiguous array by the ranks' SUM, MIN or MAX."""
        if self.size > 1:
            host = torch.from_numpy(array)
            tensor = host.to(collective_device())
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
