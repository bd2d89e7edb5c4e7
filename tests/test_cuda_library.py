"""What the real CUDA library can show without a GPU."""

import pytest
import torch

import fcl_ext
from fcl_ext.ops import backend

OPERATORS = ["loss_and_gradient", "scaled_gradient"] + [
    name + direction
    for name in ("spectrum", "scatter_matrices", "generalized_eigh")
    for direction in ("", "_backward")
]

pytestmark = pytest.mark.skipif(not fcl_ext.build_info()["cuda"], reason="built without CUDA")


@pytest.mark.parametrize("name", OPERATORS)
def test_it_loads_and_registers_its_kernels(name):
    assert torch._C._dispatch_has_kernel_for_dispatch_key(f"fcl::_{name}", "CUDA")


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a usable driver")
def test_its_runtime_says_why_it_cannot_run():
    reason = backend.missing_kernels(torch.device("cuda", 0))
    assert "cannot run on this card and driver (CUDA error: " in reason
