"""What only a real card can show: streams, graphs, devices and the host."""

import pytest
import torch
from operator_calls import CALLS, FISHER, run
from views import assert_identical, random_views

CASES = [
    *((name, 150, 128) for name in CALLS),
    *((name, 40, 500) for name in FISHER),
    ("margin", 300, 200),
]
WITHOUT_EIGH = [(name, 300, 260) for name in ("trace", "pillai", "logdet", "scatter", "classes")]


@pytest.fixture(autouse=True)
def _only_a_gpu(device):
    if device != "cuda":
        pytest.skip("needs a GPU")


def views_of(n, d, seed=0):
    return random_views(2, n, d, dtype=torch.float32, device="cuda", seed=seed)


@pytest.mark.parametrize(("name", "n", "d"), CASES)
def test_every_run_gives_the_same_bits(name, n, d):
    views = views_of(n, d)
    assert_identical([run(name, views) for _ in range(20)], [run(name, views)] * 20)


@pytest.mark.parametrize(("name", "n", "d"), CASES)
def test_a_side_stream(name, n, d):
    views = views_of(n, d)
    expected, late = run(name, views), torch.zeros_like(views)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        # A kernel on any other stream would find zeros.
        torch.cuda._sleep(20_000_000)
        result = run(name, late.copy_(views))
    torch.cuda.synchronize()
    assert_identical(result, expected)


@pytest.mark.parametrize(("name", "n", "d"), CASES)
def test_a_graph_replays_on_new_data(name, n, d):
    views, graph, stream = views_of(n, d), torch.cuda.CUDAGraph(), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        run(name, views)
    with torch.cuda.graph(graph, stream=stream):
        result = run(name, views)
    for seed in (1, 2):
        views.copy_(views_of(n, d, seed))
        graph.replay()
        assert_identical(result, run(name, views))


@pytest.mark.parametrize(("name", "n", "d"), CASES + WITHOUT_EIGH)
def test_the_host_is_not_read(name, n, d):
    views = views_of(n, d)
    expected = run(name, views)
    torch.cuda.set_sync_debug_mode("error")
    try:
        result = run(name, views)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert_identical(result, expected)


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
@pytest.mark.parametrize(("name", "n", "d"), CASES)
def test_a_device_that_is_not_the_current_one(name, n, d):
    views = views_of(n, d).to("cuda:1")
    result = run(name, views)
    assert torch.cuda.current_device() == 0
    with torch.cuda.device(1):
        assert_identical(result, run(name, views))
