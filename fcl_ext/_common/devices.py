"""Chooses and uses a device, and leaves the caller's current device and random state alone."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

CPU = torch.device("cpu")


def choose_device(name: str | None, index: int | None = None) -> torch.device:
    """The named device, or else a GPU if there is one. ``index`` defaults to the current one."""
    try:
        device = torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))
    except RuntimeError as error:
        raise ValueError(f"--device must be like cpu, cuda or cuda:1, but got {name!r}") from error
    if device.type == "cpu":
        return CPU
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    usable = accelerator is not None and accelerator.type == device.type
    count = torch.accelerator.device_count() if usable else 0
    if index is None:
        index = torch.accelerator.current_device_index() if count else 0
    device = torch.device(device.type, index if device.index is None else device.index)
    if device.index >= count:
        raise ValueError(f"there is no device {device}: torch finds {count} of that kind")
    return device


def to_device(tensor: Tensor, device: torch.device | str) -> Tensor:
    """Copies from the host, without waiting for the device where that is safe."""
    # CUDA has read the memory when the call returns. MPS reads it later, when it may be freed.
    return tensor.to(device, non_blocking=torch.device(device).type == "cuda")


@contextmanager
def seeded(seed: int, device: torch.device = CPU) -> Iterator[None]:
    """Seeds the generators of the CPU and of this one device, and then puts their states back."""
    indices = [] if device.type == "cpu" else [device.index]
    with torch.random.fork_rng(indices, device_type=device.type):
        torch.default_generator.manual_seed(seed)
        for index in indices:
            with torch.accelerator.device_index(index):
                torch.get_device_module(device).manual_seed(seed)
        yield
