"""Float32 products with all their digits, whatever the user has set for the rest of a model."""

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch

# What each library may round float32 operands to: TF32 in cuBLAS, TF32 or bfloat16 in oneDNN.
_SETTINGS: dict[str, Any] = {
    "cuda": torch.backends.cuda.matmul,
    "cpu": torch.backends.mkldnn.matmul,  # type: ignore[attr-defined]
}

# The settings belong to the process, so the last thread to leave puts them back.
_lock = threading.Lock()
_users: Counter[str] = Counter()
_replaced: dict[str, str] = {}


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
    kind = "cuda" if device.type == "cuda" else "cpu"
    setting = _SETTINGS[kind]
    with _lock:
        _users[kind] += 1
        if setting.fp32_precision not in ("none", "ieee"):
            _replaced[kind], setting.fp32_precision = setting.fp32_precision, "ieee"
    try:
        with without_autocast(device):
            yield
    finally:
        with _lock:
            _users[kind] -= 1
            if not _users[kind] and kind in _replaced:
                # A value that came from a wider setting must go on following that one.
                before, setting.fp32_precision = _replaced.pop(kind), "none"
                if setting.fp32_precision != before:
                    setting.fp32_precision = before
