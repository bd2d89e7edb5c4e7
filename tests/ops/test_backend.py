"""Which back end takes a problem, and what the torch one promises."""

import pytest
import torch
from operator_calls import CALLS, NEED_EIGENVALUES, run
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._python_dispatch import TorchDispatchMode
from views import OBJECTIVES, assert_identical, random_views

from fcl_ext import FisherLoss
from fcl_ext.ops import backend, library

T4 = library.Reach(any=256, float32=104, float64=72, labels=8192)


@pytest.fixture
def reach(monkeypatch):
    """Makes every device answer as a card with these limits, or with this reason, would."""
    backend._warn_once.cache_clear()
    with backend.forced(None):
        yield lambda answer: monkeypatch.setattr(library, "kernel_reach", lambda device: answer)


@pytest.mark.parametrize(
    ("count", "shape", "options", "expected"),
    [
        (2, (128, 128), {}, "native"),
        (2, (256, 256), {}, "native"),
        (2, (4096, 256), {"dtype": torch.bfloat16}, "native"),
        (2, (4096, 257), {}, "torch"),
        (2, (128, 8192), {}, "native"),
        (2, (129, 8192), {}, "torch"),
        (3, (42, 8192), {}, "native"),
        (3, (43, 8192), {}, "torch"),
        (2, (4096, 72), {"dtype": torch.float64}, "native"),
        (2, (4096, 73), {"dtype": torch.float64}, "torch"),
        (2, (4096, 256), {"needs_eigh": True}, "native"),
        (2, (4096, 257), {"needs_eigh": True}, "torch"),
        (2, (8, 256), {"only_scatter": True}, "native"),
        (2, (8, 257), {"only_scatter": True}, "torch"),
        (1, (8192, 32), {"labelled": True}, "native"),
        (1, (8193, 32), {"labelled": True}, "torch"),
        (2, (65, 512), {"labelled": True}, "torch"),
    ],
    ids=str,
)
def test_the_choice_on_a_small_card(reach, count, shape, options, expected):
    reach(T4)
    options = dict(options)
    views = [torch.empty(shape, device="meta", dtype=options.pop("dtype", None))] * count
    labels = torch.empty(shape[0], device="meta") if options.pop("labelled", False) else None
    assert backend.choose(views, labels, **options) == expected


def test_a_card_without_kernels_gets_one_warning_and_the_same_results(reach):
    views = random_views(12, 5)
    with backend.forced("torch"):
        expected = [run(name, views) for name in CALLS]
    reach("the driver is too old")
    with pytest.warns(UserWarning, match="because the driver is too old") as caught:
        assert_identical([run(name, views) for name in CALLS], expected)
    assert len(caught) == 1
    assert "because the driver is too old" in backend.describe(views.device)[0]


@pytest.mark.parametrize(
    ("cuda_version", "file", "reason"),
    [(None, "absent", "NVIDIA"), ("13.0", "absent", "nvcc"), ("13.0", "damaged", "do not load")],
)
def test_why_there_is_no_cuda_library(monkeypatch, tmp_path, cuda_version, file, reason):
    (tmp_path / "damaged").write_text("not a library")
    monkeypatch.setattr(torch.version, "cuda", cuda_version)
    monkeypatch.setattr(library, "_CUDA_LIBRARY", tmp_path / file)
    assert reason in library._cuda_library.__wrapped__()


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("width", [8, 300])
def test_the_compiler_is_told_which_calls_read_the_host(reach, name, width):
    reach(T4)
    with FakeTensorMode():
        graph = make_fx(lambda z: run(name, z))(torch.empty(2, 400, width)).graph
    calls = [node.target for node in graph.nodes if str(node.target).startswith("fcl.")]
    unsafe = any(torch.Tag.cudagraph_unsafe in call.tags for call in calls)
    assert calls
    assert unsafe == (width > 256 and name in NEED_EIGENVALUES)


@pytest.fixture
def rounding():
    """The user allows TF32 and bfloat16 products."""
    torch.set_float32_matmul_precision("medium")
    yield torch.backends.mkldnn.matmul
    torch.set_float32_matmul_precision("highest")


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_no_product_is_rounded(rounding, objective):
    settings = set()

    class Spy(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            if func.namespace == "fcl":
                with self:
                    return func._op_dk(torch._C.DispatchKey.CompositeExplicitAutograd, *args)
            if func.overloadpacket.__name__ in ("matmul", "linalg_solve_triangular"):
                settings.add(rounding.fp32_precision)
            return func(*args, **kwargs or {})

    with backend.forced("torch"), Spy():
        FisherLoss(objective=objective)(*random_views(12, 5).float().requires_grad_()).backward()
    assert settings == {"ieee"}
    assert torch.get_float32_matmul_precision() == "medium"
