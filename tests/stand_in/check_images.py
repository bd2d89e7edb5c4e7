"""The filters, the diagnosis, a run's encoder and the harness's commands on the stand-in device."""

import json

import pytest
import torch
from images.fixtures import few_pairs, photos, save_image  # noqa: F401
from stand_in.device import DEVICE, DRIVER
from stand_in.watch import Watch
from torch import nn
from torch.nn.functional import interpolate
from torch.testing import assert_close

import fcl_ext
from fcl_ext import shortcuts
from fcl_ext.cli import main

pytestmark = pytest.mark.filterwarnings("ignore:fcl-ext uses its torch back end")


def scenes(count, side):
    smooth = interpolate(torch.rand(count, 1, 8, 8), side, mode="bicubic")
    return smooth.lerp(torch.rand(count, 1, side, side), 0.3)


def marked():
    # A side that the search must pool by a factor that does not divide it.
    images = scenes(120, 131)
    images[::2, :, 20:60, 20:60] = 2
    return shortcuts.MarkFilter, images, lambda x: [x]


def stamped():
    images = torch.rand(800, 1, 16, 16)
    images[:, 0, 4:6, 4:6] += 1.5 * torch.randn(800, 1, 1).sign()
    return shortcuts.StampFilter, images, lambda x: [x]


def with_a_bit():
    images = torch.cat([scenes(400, 8), torch.randint(2, (400, 1, 1, 1)).expand(-1, 1, 8, 8)], 1)
    return (
        shortcuts.InvariantFilter,
        images,
        lambda x: [(x, torch.cat([x[:, :1].roll(1, 0), x[:, 1:]], 1))],
    )


@pytest.mark.parametrize("case", [marked, stamped, with_a_bit])
def test_a_filter_is_fitted_and_applied_on_either_device(case, like_apple):
    kind, images, batches = case()
    on_the_cpu, few = kind().fit(batches(images)), images[:4]
    expected = on_the_cpu(few)
    assert not torch.equal(expected, few)
    with Watch(like_apple):
        fitted = kind().fit(batches(images.to(DEVICE)))
        assert {buffer.device for buffer in fitted.buffers()} == {DEVICE}
        for erase, place in ((fitted, DEVICE), (fitted, "cpu"), (on_the_cpu, DEVICE)):
            assert_close(erase(few.to(place)).cpu(), expected, rtol=1e-4, atol=1e-4)


def test_channels_and_neighbours(like_apple):
    images, features = torch.rand(64, 2, 8, 8)[:, [0, 0, 1]], torch.randn(16, 3)
    with Watch(like_apple):
        assert shortcuts.channel_groups(images.to(DEVICE)) == [[0, 1], [2]]
        assert not shortcuts.ChannelFilter([2])(images.to(DEVICE))[:, 2].any()
        batches = list(shortcuts.NeighbourSampler(features.to(DEVICE), 8))
    assert batches == list(shortcuts.NeighbourSampler(features, 8))


def test_diagnose_seeds_the_users_views_and_leaves_the_device_as_it_was(like_apple):
    images, labels = scenes(128, 33), torch.arange(128) % 2
    images[labels == 1, :, 4:10, 4:10] = 1
    model = nn.Conv2d(1, 4, 5, 4)
    with Watch(like_apple):
        state, images, model = DRIVER.get_rng_state(), images.to(DEVICE), model.to(DEVICE)
        found = fcl_ext.diagnose(images, model, labels=labels.to(DEVICE), sample=128)
        noisy = [
            fcl_ext.diagnose(
                images[:8], augment=lambda x: x + torch.randn_like(x), sample=64, seed=n
            )
            for n in (0, 0, 1)
        ]
        assert torch.equal(DRIVER.get_rng_state(), state)
    assert [(tie["kind"], tie["label"]) for tie in found.summary["ties"]] == [("mark", 1)]
    rates = [each.summary["statistics"] for each in noisy]
    assert rates[0] == rates[1] != rates[2]


@pytest.mark.usefixtures("few_pairs")
@pytest.mark.parametrize("kind", ["--no-robust", "--random-bits=2"], ids=["plain", "robust"])
def test_the_commands_and_the_runs_encoder(kind, photos, tmp_path, like_apple, monkeypatch):  # noqa: F811
    monkeypatch.setattr("fcl_ext.training.run._LEAST_CHECKED", 2)
    run = tmp_path / "run"
    with Watch(like_apple):
        for words in (
            ["train", "--out", run, "--dataset", photos, "--steps", 2, "--width", 4, kind],
            ["evaluate", run, "--out", run],
            ["embed", run, "--out", run / "z.csv"],
            ["diagnose", run, "--out", run, "--sample", 64],
        ):
            assert main([*map(str, words), "--device", "remote:0"]) == 0
        encoder = fcl_ext.load_encoder(run)
        images = torch.rand(3, *encoder.input_shape)
        expected = encoder(images)
        features = encoder.to(DEVICE)(images.to(DEVICE)).cpu()
    # Convolutions round to TF32.
    assert_close(features, expected, rtol=0.01, atol=0.01)
    assert json.loads((run / "metrics.json").read_text())["config"]["robust"] == ("bits" in kind)
