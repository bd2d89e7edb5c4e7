"""Chooses and opens the native libraries."""

import ctypes
import os
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType

import torch

_PACKAGE = Path(__file__).resolve().parent.parent
_CUDA_LIBRARY = _PACKAGE / "lib" / "libfcl_cuda.so"
_SOFT_PAUSE = 1  # omp_pause_soft, which keeps settings such as the number of threads.
_REINSTALL = "Build it with `pip install .` in the source folder."


def _cpu_library(isa: str) -> Path:
    return _PACKAGE / "lib" / f"libfcl_cpu_{isa}.so"


def _build() -> ModuleType:
    try:
        return import_module("fcl_ext._build_info")
    except ModuleNotFoundError as error:
        raise ImportError(f"fcl_ext has no native library in {_PACKAGE}. {_REINSTALL}") from error


def usable_isas() -> list[str]:
    """The instruction sets that were built and that this processor runs, fastest first."""
    return [isa for isa in _build().supported_isas() if _cpu_library(isa).exists()]


@cache
def _isa() -> str:
    usable = usable_isas()
    if not usable:
        raise ImportError(f"fcl_ext has no native library in {_PACKAGE / 'lib'}. {_REINSTALL}")
    isa = os.environ.get("FCL_EXT_ISA") or usable[0]
    if isa not in usable:
        raise ImportError(f"FCL_EXT_ISA must be one of {', '.join(usable)} here, but is {isa!r}")
    return isa


def build_failure() -> str | None:
    """An install goes on when its CUDA code does not compile, and leaves the compiler's output."""
    log = _CUDA_LIBRARY.with_name("cuda_failure.log")
    return f"its CUDA kernels did not compile (see {log})" if log.exists() else None


@cache
def _cuda_library() -> ctypes.CDLL | str:
    """The opened library, or why there is none."""
    # It links to libtorch_cuda, which other builds of torch lack.
    if torch.version.cuda is None:
        return "its kernels are for NVIDIA's GPUs, and this torch is not"
    if not _CUDA_LIBRARY.exists():
        return build_failure() or "it was built without nvcc (install it again with FCL_EXT_CUDA=1)"
    try:
        torch.ops.load_library(str(_CUDA_LIBRARY))
    except OSError as error:
        return f"its CUDA kernels do not load ({error.__cause__ or error})"
    return ctypes.CDLL(str(_CUDA_LIBRARY))


def load() -> None:
    torch.ops.load_library(path := str(_cpu_library(_isa())))
    _cuda_library()
    _end_threads_before_forks(ctypes.CDLL(path))


def _end_threads_before_forks(linked: ctypes.CDLL) -> None:
    """A child would wait for ever for its parent's OpenMP threads. Each now starts its own."""
    if hasattr(linked, "omp_pause_resource"):  # Found through torch, unless it has no OpenMP.
        os.register_at_fork(
            before=lambda: linked.omp_pause_resource(_SOFT_PAUSE, linked.omp_get_initial_device())
        )


class Reach(ctypes.Structure):
    """fcl::cuda::Reach in csrc/cuda/operators.h: the kernels' limits on one card."""

    _fields_ = tuple((name, ctypes.c_int) for name in ("any", "float32", "float64", "labels"))


def probe(kernels: ctypes.CDLL) -> Reach | str:
    """Asks the kernels' own CUDA runtime, which may need a newer driver or card than torch's."""
    reach = Reach()
    kernels.fcl_probe.restype = ctypes.c_char_p
    error = kernels.fcl_probe(ctypes.byref(reach))
    if error is None:
        return reach
    cause = error.decode().removeprefix("fcl-ext: ")
    return f"its CUDA kernels cannot run on this card and driver ({cause})"


@cache
def kernel_reach(device: torch.device) -> Reach | str | None:
    """The native kernels' limits on a device; None without any; or why they cannot serve it."""
    if device.type in ("cpu", "meta"):
        return None
    if device.type != "cuda":
        return f"it has no kernels for {device.type} devices"
    if isinstance(kernels := _cuda_library(), str):
        return kernels
    # Fake tensors can name a GPU that is not there.
    with torch.cuda.device(device if torch.cuda.is_available() else -1):
        return probe(kernels)


def build_info() -> dict[str, str | bool]:
    """The instruction set in use, whether the CUDA kernels are loaded, and the compiler.

    Example:
        >>> build_info()
        {'isa': '...', 'cuda': ..., 'compiler': '...'}
    """
    has_cuda = not isinstance(_cuda_library(), str)
    return {"isa": _isa(), "cuda": has_cuda, "compiler": _build().compiler}
