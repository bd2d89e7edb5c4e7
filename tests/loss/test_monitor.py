"""FisherMonitor against SciPy, the loss, and views that were really shuffled."""

import json
import math
import pickle

import numpy as np
import pytest
import scipy.linalg
import scipy.stats
import torch

from fcl_ext import FisherLoss, FisherMonitor, reference

# Views, samples and columns: tall, wider than the samples, wider than all rows, and the least.
SHAPES = [(2, 200, 12), (5, 40, 12), (2, 10, 15), (3, 8, 60), (2, 2, 1)]


def related_views(views, samples, width):
    scales = torch.logspace(0, -2, width, dtype=torch.float64)
    shared = torch.randn(samples, width, dtype=torch.float64) * scales
    return 0.3 + shared + 0.05 * torch.randn(views, samples, width, dtype=torch.float64)


def scored(z, batch=10**6, **options):
    monitor = FisherMonitor(**options)
    for part in z.split(batch, 1):
        monitor.update(*part)
    return monitor.compute()


def assert_same(found, expected, tolerance=1e-6):
    assert found.keys() == expected.keys()
    for name, value in expected.items():
        assert found[name] == pytest.approx(value, rel=tolerance, abs=1e-9), name


def effective_rank(values):
    return math.exp(scipy.stats.entropy(values.clip(0)))


def lidar(z):
    z = z.numpy()
    within = np.mean([np.cov(sample.T) for sample in z.swapaxes(0, 1)], 0)
    ridged = within + 1e-4 * np.eye(z.shape[-1])
    return effective_rank(scipy.linalg.eigvalsh(np.atleast_2d(np.cov(z.mean(0).T)), ridged))


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_lidar_and_rankme_are_scipys(shape, device):
    z = related_views(*shape)
    scores = scored(z.to(device), batch=7)
    assert scores["lidar"] == pytest.approx(lidar(z), rel=1e-7)
    rankme = effective_rank(scipy.linalg.svdvals(z.flatten(0, 1)))
    assert scores["rankme"] == pytest.approx(rankme, rel=1e-7)
    assert scores["samples"] == shape[1]
    assert json.loads(json.dumps(scores)) == scores


@pytest.mark.parametrize("options", [{}, {"reg": 0.3, "normalize": False}], ids=str)
@pytest.mark.parametrize("shape", SHAPES[:-1], ids=str)
def test_spectrum_and_loss_are_those_of_all_rows_at_once(shape, options):
    z = related_views(*shape)
    z[0, 0] = 0
    assert scored(z, 3, **options)["loss"] == pytest.approx(FisherLoss(**options)(*z).item())
    expected = reference.fisher_spectrum(*z[:2], **options).tolist()
    assert scored(z[:2], 3, **options)["spectrum"] == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_batches_and_earlier_calls_do_not_matter(shape):
    z, monitor = related_views(*shape), FisherMonitor()
    monitor.update(torch.randn(9, 3), torch.randn(9, 3))
    monitor.reset()
    for part in z.tensor_split([0, 2, 2, 3, 6], 1):
        monitor.update(list(part))
        monitor = pickle.loads(pickle.dumps(monitor))
        if part.numel():
            monitor.compute()
    assert_same(monitor.compute(), scored(z))


def test_a_large_mean_costs_no_digits():
    z = related_views(2, 200, 12)
    found, expected = (scored(rows, 16, normalize=False) for rows in (z + 1e6, z))
    assert_same(found | {"rankme": 0}, expected | {"rankme": 0})


@pytest.mark.parametrize("shape", [(2, 256, 32), (4, 64, 32), (2, 24, 64)], ids=str)
def test_chance_is_what_shuffled_rows_score(shape):
    z = related_views(*shape).relu()
    rows, scores = z.flatten(0, 1), scored(z)
    shuffles = [rows[torch.randperm(len(rows))].view(shape) for _ in range(30)]
    losses, lidars = [FisherLoss()(*each) for each in shuffles], list(map(lidar, shuffles))
    for found, shuffled in [
        (scores["chance_loss"], losses),
        (-np.log1p(scores["chance_spectrum"]).mean(), losses),
        (scores["chance_lidar"], lidars),
    ]:
        assert found == pytest.approx(np.mean(shuffled), abs=3 * np.std(shuffled))
    assert scores["loss"] < np.mean(losses) - 6 * np.std(losses)


def test_unrelated_views_in_a_small_batch_beat_equal_views_in_a_large_one():
    unrelated, equal = scored(torch.randn(2, 32, 128)), scored(torch.randn(256, 128)[None][[0, 0]])
    assert unrelated["loss"] < equal["loss"] < 2 * equal["chance_loss"]
    assert unrelated["loss"] == pytest.approx(unrelated["chance_loss"], rel=0.05)


def test_it_says_when_reg_outweighs_the_scatter():
    z = (1e-3 * torch.randn(256, 16)).expand(2, -1, -1)
    scores = scored(z, normalize=False)
    assert scores["reg_outweighs_scatter"] is True
    assert scores["scatter"] == pytest.approx(sum(reference.scatter(*z)).trace().item(), rel=1e-5)
    assert scores["loss"] > -1e-3
    assert not scored(z)["reg_outweighs_scatter"]
    assert not scored(z, normalize=False, reg=1e-8)["reg_outweighs_scatter"]
    assert not scored(torch.randn(2, 16, 4096))["reg_outweighs_scatter"]


@pytest.mark.parametrize("samples", [3, 50])
def test_collapsed_rows_are_scored(samples):
    point = torch.randn(16).expand(2, samples, -1)
    for z, rankme in (point, 1), (0 * point, 0):
        scores = scored(z, 7)
        assert (scores["lidar"], scores["chance_lidar"]) == (0, 0)
        assert (scores["rankme"], scores["loss"]) == pytest.approx((rankme, 0), abs=1e-4)
        assert scores["reg_outweighs_scatter"]


@pytest.mark.parametrize("shape", SHAPES[:-1], ids=str)
def test_rows_whose_squares_underflow_keep_their_loss(shape):
    z = related_views(*shape)
    assert scored(1e-200 * z)["loss"] == pytest.approx(scored(z)["loss"])


def test_huge_rows_of_low_rank_are_scored():
    z = torch.randn(2, 50, 2).repeat(1, 1, 8) * 1e30
    scores = scored(z)
    assert scores["rankme"] == pytest.approx(2, abs=0.05)
    assert scores["lidar"] == pytest.approx(2, abs=0.3)


@pytest.mark.parametrize("samples", [3, 50])
@pytest.mark.parametrize("flaw", [math.nan, math.inf])
def test_a_row_that_is_not_finite_gives_nan(samples, flaw):
    z = torch.randn(2, samples, 16)
    z[1, 1, 1] = flaw
    scores = scored(z, 7)
    assert (scores.pop("samples"), scores.pop("reg_outweighs_scatter")) == (samples, False)
    assert all(np.isnan(value).all() for value in scores.values())
    assert len(scores["spectrum"]) == min(samples - 1, 16)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float64])
def test_it_leaves_training_alone(dtype):
    z = torch.randn(2, 4, 16, dtype=dtype, requires_grad=True)
    expected, monitor, stream = scored(z.double()), FisherMonitor(), torch.get_rng_state()
    with torch.autocast("cpu"):
        monitor.update(*z)
        z.detach().zero_()
        assert monitor.compute() == expected
    assert torch.equal(torch.get_rng_state(), stream)


def test_memory_does_not_grow_with_the_rows():
    monitor, sizes = FisherMonitor(), []
    for _ in range(100):
        monitor.update(*torch.randn(2, 2, 32))
        sizes.append(len(pickle.dumps(monitor)))
    assert max(sizes[50:]) < 1.01 * max(sizes[:50])


def test_bad_input_is_named_and_loses_nothing():
    z, monitor = torch.randn(2, 5, 3), FisherMonitor()
    with pytest.raises(ValueError, match="2 samples or more, but holds 0"):
        monitor.compute()
    monitor.update(*z)
    for views, error, message in [
        ([z[0]], ValueError, "two or more views"),
        ([z, z], ValueError, r"views \[n, d\], but got shapes \[\[2, 5, 3\]"),
        ([z[0], z[1, :4]], ValueError, "same shape"),
        (z.long(), TypeError, "torch.int64"),
        (z.numpy(), TypeError, "ndarray"),
        (z[:, :, :2], ValueError, "holds 2 views of 3 columns on cpu, but got 2 views of 2"),
        (z[[0, 1, 1]], ValueError, "but got 3 views"),
    ]:
        with pytest.raises(error, match=message):
            monitor.update(*views)
    assert monitor.compute() == scored(z)
    with pytest.raises(ValueError, match="reg above 0"):
        FisherMonitor(reg=0)
