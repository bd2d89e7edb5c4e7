"""Chooses and opens the native libraries."""

import os
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType

import torch
from torch import Tensor

_PACKAGE = Path(__file__).resolve().parent.parent
_CUDA_LIBRARY = _PACKAGE / "lib" / "libfcl_cuda.so"
_REINSTALL = "Build it with `pip install .` in the source folder."


def _cpu_library(isa: str) -> Path:
    return _PACKAGE / "lib" / f"libfcl_cpu_{isa}.so"


def _build() -> ModuleType:
    try:
        return import_module("fcl_ext._build_info")
    except ModuleNotFoundError as error:
        raise ImportError(f"fcl_ext has no native library in {_PACKAGE}. {_REINSTALL}") from error


@cache
def _isa() -> str:
    usable = [isa for isa in _build().supported_isas() if _cpu_library(isa).exists()]
    if not usable:
        raise ImportError(f"fcl_ext has no native library in {_PACKAGE / 'lib'}. {_REINSTALL}")
    isa = os.environ.get("FCL_EXT_ISA") or usable[0]
    if isa not in usable:
        raise ImportError(f"FCL_EXT_ISA must be one of {', '.join(usable)} here, but is {isa!r}")
    return isa


@cache
def _has_cuda() -> bool:
    # The CUDA library links to libtorch_cuda, which a CPU-only torch lacks.
    return torch.version.cuda is not None and _CUDA_LIBRARY.exists()


def load() -> None:
    torch.ops.load_library(str(_cpu_library(_isa())))
    if _has_cuda():
        torch.ops.load_library(str(_CUDA_LIBRARY))


def has_kernels(tensor: Tensor) -> bool:
    """Whether the tensor's device is one that fcl-ext writes kernels for."""
    if tensor.is_cuda and not _has_cuda():
        raise RuntimeError(
            f"fcl-ext was built without CUDA, but got a tensor on {tensor.device}. "
            "Put nvcc on the PATH and install it again."
        )
    return tensor.is_cpu or tensor.is_cuda or tensor.is_meta


def build_info() -> dict[str, str | bool]:
    """The instruction set in use, whether the CUDA kernels are loaded, and the compiler."""
    return {"isa": _isa(), "cuda": _has_cuda(), "compiler": _build().compiler}
