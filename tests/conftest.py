import gc
import os
import runpy
from pathlib import Path

import pytest
import torch
from hypothesis import HealthCheck, settings

import fcl_ext

pytest_plugins = ["browser"]

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")

HAS_GPU = torch.cuda.is_available() and fcl_ext.build_info()["cuda"]


def pytest_addoption(parser):
    parser.addoption(
        "--emulate-cuda", action="store_true", help="run the CUDA kernels on CPU tensors"
    )


def pytest_configure(config):
    config.addinivalue_line("markers", "large: too much work for the CUDA emulator")
    if config.getoption("numprocesses", None):
        # The workers share the cores, which their idle threads must not spin on.
        os.environ.update(OMP_WAIT_POLICY="passive", OPENBLAS_NUM_THREADS="1")
    if config.getoption("--emulate-cuda"):
        runpy.run_path(str(Path(__file__).parent / "simt" / "plugin.py"))["load"]()


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What the imports make lives to the end, so Python need not search it for garbage."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


def pytest_runtest_setup(item):
    if item.config.getoption("--emulate-cuda") and item.get_closest_marker("large"):
        pytest.skip("too much work for the CUDA emulator")


@pytest.fixture(params=["cpu", "cuda"] if HAS_GPU else ["cpu"])
def device(request):
    return request.param


@pytest.fixture
def backend(request, device):
    """Whose kernels run: the CPU's raise where CUDA's return NaN."""
    return "cuda" if request.config.getoption("--emulate-cuda") else device


@pytest.fixture
def native_cpu():
    """For what only the native CPU code promises."""
    if os.environ.get("FCL_EXT_BACKEND"):
        pytest.skip("the torch back end does not promise this")


@pytest.fixture
def set_threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


@pytest.fixture(autouse=True)
def _seed():
    # Without a GPU, torch.manual_seed would store a traceback on every call.
    (torch if HAS_GPU else torch.default_generator).manual_seed(0)


@pytest.fixture(scope="session", autouse=True)
def _empty_compile_cache(tmp_path_factory):
    """torch's own cache would hand back what it compiled from another version of the operators."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path_factory.mktemp("compiled")))
        yield
