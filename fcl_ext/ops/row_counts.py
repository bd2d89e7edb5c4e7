"""Tells each rank how many rows the others hold, without making its host wait for its GPU."""

import secrets
from weakref import WeakKeyDictionary

import torch
import torch.distributed as dist

from fcl_ext._common.ranks import Ranks, collective_device

_boards: WeakKeyDictionary[object, "_Board"] = WeakKeyDictionary()


def row_counts(own: int, device: torch.device) -> list[int]:
    """In rank order. ``device`` is that of the rows."""
    if collective_device() == "cpu":
        return _by_collective(own, torch.device("cpu"))
    group = dist.group.WORLD
    assert group is not None
    if group not in _boards:
        store = group.get_group_store()
        # A store in a file is polled, which takes longer than waiting for the GPU.
        if not _is_served(store):
            return _by_collective(own, device)
        # A restarted job may find the store as the last attempt left it.
        name = _by_collective(secrets.randbits(63), device)[0]
        # With a connection of its own, a wait here does not block NCCL's watchdog.
        _boards[group] = _Board(dist.PrefixStore(f"fcl/{name}", store.clone()))
    return _boards[group].exchange(own, Ranks.if_running())


def _by_collective(own: int, device: torch.device) -> list[int]:
    with torch._C._DisableFuncTorch():  # Its wrappers have no memory to receive into.
        parts = Ranks.if_running().gather_tensors(torch.full((1,), own, device=device))
        return torch.cat(parts).tolist()


def _is_served(store: "dist.Store") -> bool:
    while isinstance(store, dist.PrefixStore):
        store = store.underlying_store
    return isinstance(store, dist.TCPStore)


class _Board:
    """Rounds of numbers in the store through which the ranks met, which only their hosts use."""

    def __init__(self, store: "dist.Store") -> None:
        self._store, self._round = store, 0

    def exchange(self, own: int, ranks: Ranks) -> list[int]:
        store, keys = self._store, ("posted", "arrived", "complete")
        self._round += 1
        posted, arrived, complete = (f"{self._round}/{key}" for key in keys)
        store.append(posted, f"{ranks.own}:{own} ")  # type: ignore[attr-defined]
        if store.add(arrived, 1) == ranks.size:
            store.set(complete, store.get(posted).decode())
            # Whoever has posted in this round has read the last one.
            for key in keys:
                store.delete_key(f"{self._round - 1}/{key}")
        found = dict(entry.split(":") for entry in store.get(complete).decode().split())
        return [int(found[str(rank)]) for rank in range(ranks.size)]
