"""setuptools' build back end, which asks pip for torch and nvcc only where the machine needs them.

setup.py finds both through this module.
"""

import os
import platform
import re
import runpy
import shutil
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from setuptools.build_meta import *  # noqa: F403

OLDEST_TORCH = (2, 11)
# Earlier releases of NVIDIA's Python package hold the assembler alone.
OLDEST_NVCC_PACKAGE = (13, 0)
# glibc 2.42 declares rsqrt as earlier CUDA headers do, but with noexcept, which is an error.
NEW_GLIBC, ITS_OLDEST_NVCC = (2, 42), (13, 2)
# It fails with an nvcc before 11.8, and with one that cannot take this compiler or C library.
_TRIAL = """#include <cuda_bf16.h>
__global__ void kernel() {}
void launch(const cudaLaunchConfig_t* config) { cudaLaunchKernelEx(config, kernel); }
"""
_LOCATE = """import importlib.util, sys
print(*importlib.util.find_spec(sys.argv[1]).submodule_search_locations, sep="\\n")"""


class Torch(NamedTuple):
    folder: Path
    cuda: tuple[int, ...]  # the CUDA version that it was built for; empty for none


def get_requires_for_build_wheel(config_settings: Any = None) -> list[str]:
    torch, requirements = find_torch(), []
    if torch is None:
        requirements.append(f"torch>={_dotted(OLDEST_TORCH)}")
    has_cuda = torch is None or torch.cuda
    supported = sys.platform == "linux" and platform.machine() in ("x86_64", "aarch64")
    if supported and has_cuda and cuda_setting() != "0" and not os.environ.get("CUDACXX"):
        requirements += [] if any(map(_works, _compilers())) else _nvcc_packages(torch)
    return requirements


get_requires_for_build_editable = get_requires_for_build_wheel


def cuda_setting() -> str:
    """'1' requires the CUDA kernels, '0' leaves them out, and 'auto' tries them."""
    value = os.environ.get("FCL_EXT_CUDA") or "auto"
    words = {"on": "1", "true": "1", "yes": "1", "off": "0", "false": "0", "no": "0"}
    if (setting := words.get(value.lower(), value.lower())) not in ("0", "1", "auto"):
        raise SystemExit(f"FCL_EXT_CUDA must be 0 or 1, but is {value!r}")
    return setting


def find_torch() -> Torch | None:
    """A torch that is new enough, and that has CUDA if the kernels are required."""
    for folder in _folders("torch"):
        about = runpy.run_path(str(folder / "version.py"))
        new_enough = _release(about["__version__"]) >= OLDEST_TORCH
        if new_enough and (about["cuda"] or cuda_setting() != "1"):
            return Torch(folder, _release(about["cuda"] or ""))
    return None


def find_nvcc() -> Path | None:
    """The user's choice, or the first that works, or else one whose messages will say why not."""
    if chosen := os.environ.get("CUDACXX"):
        return Path(shutil.which(chosen) or chosen)
    found = _compilers()
    return next(filter(_works, found), found[0] if found else None)


def _compilers() -> list[Path]:
    """The toolkits' nvcc, and then those in NVIDIA's Python package."""
    homes = [os.environ.get(name) for name in ("CUDA_HOME", "CUDA_PATH")]
    commands = ["nvcc", *(f"{home}/bin/nvcc" for home in homes if home)]
    packaged = [path for each in _folders("nvidia") for path in each.glob("cu*/bin/nvcc")]
    return [*map(Path, filter(None, map(shutil.which, commands))), *packaged]


@cache
def _works(nvcc: Path) -> bool:
    host = ["-ccbin", chosen] if (chosen := os.environ.get("CUDAHOSTCXX")) else []
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "trial.cu").write_text(_TRIAL)
        command = [nvcc.absolute(), *host, "-std=c++17", "-arch=sm_75", "-c", "trial.cu"]
        try:
            return subprocess.run(command, cwd=folder, capture_output=True).returncode == 0
        except OSError:
            return False


def _nvcc_packages(torch: Torch | None) -> list[str]:
    has_new_glibc = _release(platform.libc_ver()[1]) >= NEW_GLIBC
    oldest = ITS_OLDEST_NVCC if has_new_glibc else OLDEST_NVCC_PACKAGE
    if torch:
        # The version that torch has is the one that the user's driver is known to run.
        return [f"cuda-toolkit[nvcc,cccl]=={_dotted(max(torch.cuda, oldest))}.*"]
    if not has_new_glibc:
        return [f"cuda-toolkit[nvcc,cccl]>={_dotted(oldest)}"]
    # The torch that comes with these pins cuda-toolkit, but not the compiler's own parts.
    parts = "cuda-nvcc", "cuda-crt", "nvvm", "cuda-cccl"
    return [f"nvidia-{part}=={_dotted(oldest)}.*" for part in parts]


def _folders(package: str) -> list[Path]:
    """Where the build's environment has a package, and where the user's own has it."""
    # pip isolates a build through PYTHON* variables, which -E ignores.
    runs = [
        subprocess.run([sys.executable, *flags, "-c", _LOCATE, package], capture_output=True)
        for flags in ([], ["-E"])
    ]
    return [Path(os.fsdecode(line)) for run in runs for line in run.stdout.splitlines()]


def _release(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)[:2]))


def _dotted(release: tuple[int, ...]) -> str:
    return ".".join(map(str, release))
