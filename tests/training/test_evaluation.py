import csv
import json
import re
import shutil

import pytest
import torch
from PIL import Image
from torch import nn

from fcl_ext._images.data import Split
from fcl_ext.training import evaluation, scoring
from fcl_ext.training.checkpoint import Checkpoint

CPU = torch.device("cpu")


def test_sensitivity_is_the_ratio_of_a_linear_encoders_gains():
    images, bits = (
        torch.zeros(256, 1, 8, 8, dtype=torch.uint8),
        torch.ones(256, 1, dtype=torch.uint8),
    )
    split = Split(images, torch.zeros(256), bits, torch.arange(256))
    encoder = nn.Sequential(nn.Conv2d(2, 1, 1), nn.Flatten())
    encoder[0].weight.data = torch.tensor([1.0, 3.0]).view(1, 2, 1, 1)
    ratios = evaluation.sensitivity_ratios(encoder, split, CPU)
    assert list(ratios.values()) == pytest.approx([3] * 5, rel=0.03)


def test_saliency_lights_the_pixel_that_decides():
    probe = nn.Linear(9, 2, bias=False)
    probe.weight.data = 2 * torch.eye(9)[[1, 5]]
    inputs = torch.eye(9)[[5, 1]].view(2, 1, 3, 3)
    maps, predicted = evaluation.saliency(nn.Flatten(), probe, inputs)
    assert predicted.tolist() == [1, 0]
    assert torch.equal(maps, 2 * inputs[:, 0])


def test_evaluate_repeats_the_runs_scores_and_draws(fcl, train, photos, tmp_path):
    (photos / "dark").rename(photos / r"$\no$")
    metrics, run = train("--dataset", photos, "--random-bits", 2), tmp_path / "run"
    command = ("evaluate", run, "--out", run, "--device", "cpu")
    fcl(*command)
    again = json.loads((run / "evaluation.json").read_text())
    assert again | {"config": 0} == metrics | {"config": 0}
    for name in ("spectrum.png", "saliency.png"):
        with Image.open(run / name) as picture:
            assert len(picture.getcolors(2**24)) > 50
    assert "--overwrite" in fcl(*command, fails=True)


def test_evaluate_spares_a_picture_that_it_did_not_draw(fcl, train, photos, tmp_path):
    train("--dataset", photos / "dark", "--epochs", 0, steps=0)
    command, own = ("evaluate", tmp_path / "run", "--out", tmp_path), tmp_path / "saliency.png"
    own.write_text("my own")
    assert "saliency.png exists" in fcl(*command, fails=True)
    fcl(*command, "--overwrite")
    assert own.read_text() == "my own"


@pytest.mark.parametrize("from_digits", [False, True])
def test_transfer_fits_size_and_colour_to_the_encoder(from_digits, fcl, train, photos, tmp_path):
    source, target = ("digits", str(photos)) if from_digits else (str(photos), "digits")
    train("--dataset", source, "--probe-labels", 10)
    fcl(
        "evaluate",
        tmp_path / "run" / "checkpoint.pt",
        "--dataset",
        target,
        "--out",
        tmp_path,
        "--probe-labels",
        0,
    )
    metrics = json.loads((tmp_path / "evaluation.json").read_text())
    assert (metrics["pretrained_on"], metrics["config"]["dataset"]) == (source, target)
    assert metrics["test_images"] == (4 if from_digits else 359)
    assert metrics["linear_accuracy"] > 0.85
    flags = ("--dataset", "c-curves", "--out", tmp_path / "curves")
    assert "vectors" in fcl("evaluate", tmp_path / "run", *flags, fails=True)


def test_embed_writes_exact_features_in_order_with_names_as_text(fcl, train, photos, tmp_path):
    (photos / "dark").rename(photos / "=1+1, é")
    shutil.copy(photos / "light" / "0.png", photos / "loose.png")
    train("--dataset", photos)
    command = ("embed", tmp_path / "run", "--out", tmp_path / "z.csv", "--device", "cpu")
    fcl(*command)
    with (tmp_path / "z.csv").open(encoding="utf-8") as file:
        header, *rows = csv.reader(file)
    assert header[:4] == ["file", "split", "label", "z0"]
    assert [row[0] for row in rows[:3]] == ["loose.png", "'=1+1, é/0.png", "'=1+1, é/1.png"]
    assert [row[2] for row in rows] == [""] + ["'=1+1, é"] * 10 + ["light"] * 10
    stored = Checkpoint.load(tmp_path / "run")
    expected = evaluation.embed(stored.encoder(), scoring.data_for(stored, None)[1].test, CPU)
    written = [[float(cell) for cell in row[3:]] for row in rows if row[1] == "test"]
    assert torch.equal(torch.tensor(written), expected)
    assert "--overwrite" in fcl(*command, fails=True)
    assert ".csv" in fcl("embed", tmp_path / "run", "--out", tmp_path / "z.npy", fails=True)


def test_contrast_reads_what_embed_writes(fcl, train, photos, tmp_path):
    train("--dataset", photos)
    fcl("embed", tmp_path / "run", "--out", tmp_path / "z.csv")
    printed = fcl("contrast", tmp_path / "z.csv", "--label", "label", "--out", tmp_path / "report")
    for label in ("dark", "light"):
        assert re.search(rf"^{label}: .*\b10 rows", printed, re.MULTILINE)
