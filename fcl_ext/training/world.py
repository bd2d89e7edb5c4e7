"""This process's place among those that ``torchrun`` started, and its device."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

import torch
from torch import distributed

from fcl_ext._common.ranks import Ranks

_T = TypeVar("_T")

# The others wait this long while one process downloads the data.
_PATIENCE = timedelta(hours=2)


@dataclass(frozen=True)
class World:
    device: torch.device
    rank: int = 0
    size: int = 1
    local_rank: int = 0

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def from_leader(self, function: Callable[[], _T]) -> _T:
        """Calls the function in the first process alone. All get its result, or its refusal."""
        return Ranks(self.rank, self.size).from_first(self._call_if(self.leads, function))

    def in_turn(self, function: Callable[[], _T]) -> _T:
        """Calls the function everywhere, but so that no two processes download to one disk."""
        own_turn = 0 if self.leads else 1 if self.local_rank == 0 else 2
        return [self._call_if(turn == own_turn, function) for turn in range(3)][own_turn]

    def _call_if(self, chosen: bool, function: Callable[[], Any]) -> Any:
        """The others wait for the chosen processes, and share any one's refusal."""
        result = refusal = None
        try:
            result = function() if chosen else None
        except (ValueError, OSError) as error:
            if self.size == 1:
                raise
            refusal = str(error)
        for refused in filter(None, self.gathered(refusal)):
            raise ValueError(refused)
        return result

    def gathered(self, value: _T) -> list[_T]:
        return Ranks(self.rank, self.size).gather(value)


def choose_device(name: str | None, index: int = 0) -> torch.device:
    """The named device, or else a GPU if there is one."""
    try:
        device = torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))
    except RuntimeError as error:
        raise ValueError(f"--device must be like cpu, cuda or cuda:1, but got {name!r}") from error
    if device.type == "cpu":
        return torch.device("cpu")
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    usable = accelerator is not None and accelerator.type == device.type
    count = torch.accelerator.device_count() if usable else 0
    device = torch.device(device.type, index if device.index is None else device.index)
    if device.index >= count:
        raise ValueError(f"there is no device {device}: torch finds {count} of that kind")
    torch.accelerator.set_device_index(device.index)
    return device


@contextmanager
def join(device_name: str | None) -> Iterator[World]:
    local_rank = int(os.environ.get("LOCAL_RANK", 0))
    device = choose_device(device_name, local_rank)
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield World(device)
        return
    backend = distributed.get_default_backend_for_device(device)
    distributed.init_process_group(backend, timeout=_PATIENCE)
    try:
        yield World(device, distributed.get_rank(), distributed.get_world_size(), local_rank)
    finally:
        distributed.destroy_process_group()
