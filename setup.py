"""Drives CMake, which holds the one description of the native build."""

import os
import subprocess
import sys
import sysconfig
from importlib.util import find_spec
from pathlib import Path

import pybind11
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

SOURCE = Path(__file__).resolve().parent
BUILD_INFO = "fcl_ext._build_info"


def torch_folder() -> Path:
    spec = find_spec("torch")
    if spec is None or spec.origin is None:
        raise SystemExit("fcl-ext is compiled against torch's headers: install torch first")
    return Path(spec.origin).parent


class CMakeBuild(build_ext):
    def run(self) -> None:
        package = Path(self.get_ext_fullpath(BUILD_INFO)).resolve().parent
        options = {
            "CMAKE_BUILD_TYPE": "Release",
            "Python_EXECUTABLE": sys.executable,
            "pybind11_DIR": pybind11.get_cmake_dir(),
            "FCL_TORCH_DIR": torch_folder(),
            "FCL_CUDA": os.environ.get("FCL_EXT_CUDA", "AUTO"),
            "FCL_ISAS": os.environ.get("FCL_EXT_BUILD_ISAS", "").replace(",", ";"),
            "FCL_WERROR": os.environ.get("FCL_EXT_WERROR", "0"),
        }
        # Each isolated build has its tools in a new place, which a kept CMake cache would miss.
        configure = ["--fresh", "-S", SOURCE, "-B", self.build_temp, "-G", "Ninja"]
        self.cmake(*configure, *(f"-D{name}={value}" for name, value in options.items()))
        self.cmake("--build", self.build_temp)
        # A Python started in this folder imports the source, so that gets the libraries too.
        for prefix in {package, SOURCE / "fcl_ext"}:
            # What an earlier build with other settings left would be shipped, and loaded.
            for stale in prefix.glob("lib/libfcl_*.so"):
                stale.unlink()
            self.cmake("--install", self.build_temp, "--prefix", prefix)

    def cmake(self, *arguments: str | Path) -> None:
        # pip may be run from an environment that was never activated.
        path = os.pathsep.join([os.environ.get("PATH", ""), sysconfig.get_path("scripts")])
        subprocess.run(["cmake", *arguments], check=True, env={**os.environ, "PATH": path})


setup(ext_modules=[Extension(BUILD_INFO, sources=[])], cmdclass={"build_ext": CMakeBuild})
