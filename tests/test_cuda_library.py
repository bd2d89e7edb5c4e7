"""What the real CUDA library can show without a GPU."""

import pytest
import torch

import fcl_ext

OPERATORS = ["fisher_loss", "fisher_spectrum", "scatter", "class_scatter", "generalized_eigh"]


@pytest.mark.skipif(not fcl_ext.build_info()["cuda"], reason="built without CUDA")
@pytest.mark.parametrize("direction", ["", "_backward"])
@pytest.mark.parametrize("name", OPERATORS)
def test_it_loads_and_registers_its_kernels(name, direction):
    assert torch._C._dispatch_has_kernel_for_dispatch_key(f"fcl::_{name}{direction}", "CUDA")
