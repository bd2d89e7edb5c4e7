"""What a run says before its first step, and what it does about a shortcut."""

import json

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from fcl_ext.cli import main
from fcl_ext.training.checkpoint import Checkpoint
from fcl_ext.training.config import PRESETS, resolve

FEW_LABELS = ("--probe-labels", 20)


def assert_same_weights(*folders):
    weights = ([stage["method"] for stage in Checkpoint.load(own).stages] for own in folders)
    assert_close(*weights, rtol=0, atol=0)


@pytest.fixture
def spoken(tmp_path, capsys):
    """A checked run. Returns what it printed and warned of, and its metrics."""

    def run(*flags, out="run"):
        flags = ("--out", tmp_path / out, "--device", "cpu", "--steps", 2, *FEW_LABELS, *flags)
        assert main(["train", *map(str, flags)]) == 0
        return *capsys.readouterr(), json.loads((tmp_path / out / "metrics.json").read_text())

    return run


def test_random_bits_are_erased_unasked_and_the_run_resumes_so(spoken, train, fcl, tmp_path):
    _, warned, metrics = spoken("--random-bits", 8)
    assert warned.startswith("Shortcut found: channels 1–8 (the random bits).\n  This run erases 8")
    assert metrics["config"]["robust"] is True
    assert len(metrics["shortcut_check"]["invariant_ratios"]) == 8
    assert Checkpoint.load(tmp_path / "run").shortcut_check == metrics["shortcut_check"]
    forced = train("--random-bits", 8, "--robust", *FEW_LABELS, steps=2, out="forced")
    assert forced["shortcut_check"] is None
    assert_same_weights(tmp_path / "run", tmp_path / "forced")

    printed, warned, again = spoken("--resume")
    assert ("2 steps are done" in printed, warned) == (True, "")
    assert again | {"seconds": 0} == metrics | {"seconds": 0}
    resume = ("train", "--out", tmp_path / "run", "--resume", "--no-robust")
    assert "--robust True (not False)" in fcl(*resume, fails=True)


def test_no_robust_warns_and_gives_the_plain_run_which_resumes_so(spoken):
    _, warned, metrics = spoken("--random-bits", 8, "--no-robust")
    assert warned.startswith("warning: Shortcut found: channels 1–8")
    assert metrics["config"]["robust"] is False
    assert "shortcuts" not in metrics
    assert spoken("--resume")[2] | {"seconds": 0} == metrics | {"seconds": 0}


def test_clean_digits_give_the_plain_run(spoken, train, tmp_path):
    printed, warned, metrics = spoken()
    assert printed.splitlines()[:3] == [
        "Training on digits: 1,438 images of 16 × 16 pixels and 1 channel, in 10 classes.",
        "  Another 359 are held out for the scores.",
        "  2 steps of 128 images, or 0.18 epochs.",
    ]
    assert "hortcut" not in warned
    assert not any(metrics["shortcut_check"].values())
    plain = train("--no-robust", *FEW_LABELS, steps=2, out="plain")
    assert plain["config"] == metrics["config"]
    assert_same_weights(tmp_path / "run", tmp_path / "plain")


@pytest.mark.parametrize(
    ("kind", "key", "said"),
    [("mark", "blanked_pixels", "share a mark"), ("stamp", "stamp_ratios", "overlay")],
)
def test_marks_and_stamps_are_found_without_labels(kind, key, said, spoken, save_image, tmp_path):
    images = 80 + 96 * torch.rand(400, 16, 16)
    if kind == "mark":
        images[::2, 6:10, 6:10] += 70
    else:
        # Smooth, since 400 images show only the lowest 11 waves of 16.
        ripple = torch.tensor([0.3, 0.8, 1, 0.6, -0.6, -1, -0.8, -0.3])
        images[:, :8, 8:] += 45 * torch.randn(400, 1, 1).sign() * torch.outer(ripple, ripple)
    for index, image in enumerate(images.clamp(0, 255).numpy()):
        save_image(tmp_path / "photos" / f"{index}.png", np.uint8(image))
    printed, warned, metrics = spoken("--dataset", tmp_path / "photos")
    assert "without labels.\n  There is no test split." in printed
    assert said in warned
    assert metrics["shortcut_check"][key] == metrics["shortcuts"][1][key]
    assert metrics["shortcut_check"][key]


def test_a_folders_own_test_split_is_named(spoken, photos, tmp_path):
    photos.rename(train := tmp_path / "train")
    (tmp_path / "val").symlink_to(train)
    printed, _, _ = spoken("--dataset", tmp_path)
    assert "The scores are on the 20 of its folder 'val'." in printed


def test_the_papers_experiments_are_plain_unless_asked():
    assert {resolve(name).robust for name in PRESETS} == {False}
    assert resolve(dataset="c-curves").robust is False
    assert resolve("paper-flowers", robust=True).robust is True
