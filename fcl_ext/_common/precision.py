"""Float32 products with all their digits, whatever the user has set for the rest of a model."""

import os
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from typing import Any

import torch

# What each library may round float32 operands to: TF32 in cuBLAS, TF32 or bfloat16 in oneDNN.
_SETTINGS: list[Any] = [
    torch.backends.cuda.matmul,
    torch.backends.mkldnn.matmul,  # type: ignore[attr-defined]
]

# The settings belong to the process, so the last thread to leave puts them back.
_lock = threading.Lock()
_users = 0
_undo = ExitStack()
# A child must not inherit the lock from a thread that it does not have.
os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
)


def without_autocast(device: torch.device) -> AbstractContextManager[object]:
    kind = device.type
    active = torch.amp.is_autocast_available(kind) and torch.is_autocast_enabled(kind)
    return torch.autocast(kind, enabled=False) if active else nullcontext()


def full_precision(device: torch.device) -> AbstractContextManager[object]:
    """Turns off autocast and TF32. A compiled graph cannot switch TF32, and follows the user."""
    return without_autocast(device) if torch.compiler.is_compiling() else without_rounding(device)


@contextmanager
def without_rounding(device: torch.device) -> Iterator[None]:
    """``full_precision`` for code that is never traced, such as an operator's kernel."""
    global _users
    with _lock:
        if any(setting.fp32_precision not in ("none", "ieee") for setting in _SETTINGS):
            _stop_rounding()
        _users += 1
    try:
        with without_autocast(device):
            yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _undo.close()


def _stop_rounding() -> None:
    for setting in _SETTINGS:
        _undo.callback(_restore, setting, setting.fp32_precision)
    # torch keeps an older setting beside these, and reading either raises while they disagree.
    # This changes all in one step, unless the user has already made them disagree.
    with suppress(RuntimeError):
        if (older := torch.get_float32_matmul_precision()) != "highest":
            _undo.callback(torch.set_float32_matmul_precision, older)
            torch.set_float32_matmul_precision("highest")
    for setting in _SETTINGS:
        setting.fp32_precision = "ieee"


def _restore(setting: Any, value: str) -> None:
    if setting.fp32_precision != value:
        # A value that came from a wider setting must go on following that one.
        setting.fp32_precision = "none"
        if setting.fp32_precision != value:
            setting.fp32_precision = value
