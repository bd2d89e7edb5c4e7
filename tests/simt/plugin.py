"""Builds the emulator and lets it take over the CPU's private operators."""

import ctypes
import subprocess
from enum import IntEnum
from pathlib import Path

import torch
from filelock import FileLock

from fcl_ext.ops import library as fcl_library

SOURCE = Path(__file__).resolve().parent
BUILD = SOURCE.parents[1] / "build" / "simt"
LIBRARY = BUILD / "libfcl_simt.so"


class Order(IntEnum):
    """simt::Order in emulator.h."""

    FORWARD, BACKWARD, SHUFFLED, ROTATING = range(4)


class Machine(ctypes.Structure):
    """simt::Machine in emulator.h."""

    _fields_ = (
        ("multiprocessors", ctypes.c_int),
        ("shared_bytes", ctypes.c_int),
        ("order", ctypes.c_int),
        ("reports_races", ctypes.c_bool),
        ("launches", ctypes.c_int64),
    )


def load():
    torch_folder = f"-DFCL_TORCH_DIR={Path(torch.__file__).parent}"
    BUILD.mkdir(parents=True, exist_ok=True)
    with FileLock(BUILD / "lock"):  # The ranks of a test come here together.
        subprocess.run(
            ["cmake", "-S", SOURCE, "-B", BUILD, "-G", "Ninja", torch_folder], check=True
        )
        subprocess.run(["cmake", "--build", BUILD], check=True)
    torch.ops.load_library(LIBRARY)
    # The choice of back end is an H100's, however small a test makes the card.
    reach = fcl_library.probe(library())
    fcl_library.kernel_reach = lambda device: reach


def library():
    opened = ctypes.CDLL(str(LIBRARY))
    opened.simt_machine.restype = ctypes.POINTER(Machine)
    opened.simt_reverse.restype = ctypes.c_char_p
    opened.simt_reverse.argtypes = (ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int)
    return opened
