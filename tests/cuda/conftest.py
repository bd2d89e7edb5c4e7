import pytest


@pytest.fixture(autouse=True)
def _only_the_cuda_kernels(backend):
    if backend != "cuda":
        pytest.skip("needs a GPU or --emulate-cuda")
