"""Which nvcc a build takes, and which it asks pip for."""

import platform
import sys
from pathlib import Path

import pytest

import build_backend
from build_backend import Torch, find_nvcc, get_requires_for_build_wheel


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Returns a function that puts an nvcc, which works or not, on the path or in a package."""
    for name in ("CUDACXX", "CUDA_HOME", "CUDA_PATH", "FCL_EXT_CUDA"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PATH", str(tmp_path / "toolkit" / "bin"))
    monkeypatch.setattr(sys, "platform", "linux")
    monkeypatch.setattr(platform, "machine", lambda: "x86_64")
    monkeypatch.setattr(platform, "libc_ver", lambda: ("glibc", "2.36"))
    monkeypatch.setattr(build_backend, "_folders", lambda _: [tmp_path])
    monkeypatch.setattr(build_backend, "find_torch", lambda: Torch(Path(), (13, 0)))

    def install(place, works):
        (nvcc := tmp_path / place / "bin" / "nvcc").parent.mkdir(parents=True)
        nvcc.write_text(f"#!/bin/sh\nexit {int(not works)}\n")
        nvcc.chmod(0o755)
        return nvcc

    return install


def test_a_toolkit_that_works_is_taken(machine):
    toolkit, _ = machine("toolkit", works=True), machine("cu13", works=True)
    assert (get_requires_for_build_wheel(), find_nvcc()) == ([], toolkit)


def test_one_that_fails_yields_to_the_package_unless_it_is_named(machine, monkeypatch):
    toolkit = machine("toolkit", works=False)
    assert get_requires_for_build_wheel() == ["cuda-toolkit[nvcc,cccl]==13.0.*"]
    assert find_nvcc() == toolkit  # For its messages.
    assert machine("cu13", works=True) == find_nvcc()
    monkeypatch.setenv("CUDACXX", "nvcc")
    assert find_nvcc() == toolkit


@pytest.mark.parametrize(
    ("glibc", "cuda", "asked"),
    [
        ("2.41", (12, 8), "cuda-toolkit[nvcc,cccl]==13.0.*"),
        ("2.42", (13, 0), "cuda-toolkit[nvcc,cccl]==13.2.*"),
        ("2.43", (13, 4), "cuda-toolkit[nvcc,cccl]==13.4.*"),
        ("2.41", None, "cuda-toolkit[nvcc,cccl]>=13.0"),
        ("2.42", None, "nvidia-cuda-crt==13.2.*"),
    ],
)
def test_the_package_suits_torch_and_glibc(machine, monkeypatch, glibc, cuda, asked):
    monkeypatch.setattr(platform, "libc_ver", lambda: ("glibc", glibc))
    monkeypatch.setattr(build_backend, "find_torch", lambda: cuda and Torch(Path(), cuda))
    assert asked in get_requires_for_build_wheel()


def test_without_cuda_no_nvcc_is_asked_for(machine, monkeypatch):
    monkeypatch.setattr(build_backend, "find_torch", lambda: Torch(Path(), ()))
    assert get_requires_for_build_wheel() == []
