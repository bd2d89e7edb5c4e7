"""This process's place among those that ``torchrun`` started, and its device."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import TypeVar

import torch
from torch import distributed

from fcl_ext._common.devices import choose_device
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

    @property
    def ranks(self) -> Ranks:
        return Ranks(self.rank, self.size)

    def from_leader(self, function: Callable[[], _T]) -> _T:
        """Calls the function in the first process alone. All get its result, or its failure."""
        with self.ranks.failing_together():
            results = [function()] if self.leads else []
        return self.ranks.from_first(results)[0]

    def in_turn(self, function: Callable[[], _T]) -> _T:
        """Calls the function everywhere, but so that no two processes download to one disk."""
        own_turn = 0 if self.leads else 1 if self.local_rank == 0 else 2
        for turn in range(3):
            with self.ranks.failing_together():
                if turn == own_turn:
                    result = function()
        return result


@contextmanager
def join(device_name: str | None) -> Iterator[World]:
    local_rank = int(os.environ.get("LOCAL_RANK", 0))
    device = choose_device(device_name, local_rank)
    # Collectives of objects go through the current device.
    with torch.accelerator.device_index(device.index):
        if int(os.environ.get("WORLD_SIZE", 1)) == 1:
            yield World(device)
            return
        backend = distributed.get_default_backend_for_device(device)
        distributed.init_process_group(backend, timeout=_PATIENCE)
        try:
            yield World(device, distributed.get_rank(), distributed.get_world_size(), local_rank)
        finally:
            distributed.destroy_process_group()
