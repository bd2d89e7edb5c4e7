import importlib
import sys

import pytest
import torch
from lightly.loss import NTXentLoss

from benchmarks.training import cells, costs
from benchmarks.training.cells import Cells, parser
from benchmarks.training.tuning import Tuner
from fcl_ext.training.config import resolve


@pytest.fixture
def flags(tmp_path):
    return [f"--{name}={tmp_path / name}" for name in ("data", "cells", "out")] + ["--device=cpu"]


def test_finished_cells_are_kept_and_shared(flags, photos, monkeypatch):
    settings = {"dataset": str(photos), "steps": 2}
    first = Cells(parser("").parse_args(flags))(settings)
    monkeypatch.setattr(cells, "pretrain", lambda *_: pytest.fail("trained again"))
    again = Cells(parser("").parse_args(flags))
    assert again(settings) == again(settings | {"temperature": 0.9}) == first
    with pytest.raises(pytest.fail.Exception, match="trained again"):
        again(settings | {"reg": 0.9})


def test_a_cell_is_a_plain_run_in_spite_of_a_shortcut(flags):
    settings = {"random_bits": 8, "steps": 2, "probe_labels": 20}
    assert Cells(parser("").parse_args(flags))(settings)["shortcuts"] == []


def test_tuning_sees_validation_images_alone():
    def scores(settings):
        assert settings["validation"]
        return {"linear_accuracy": -abs(settings["temperature"] - 0.1)}

    assert Tuner(scores, {}).best("SimCLR", {}, "here") == {"method": "simclr", "temperature": 0.1}


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("defaults", {"epochs": 10, "validation": True}),
        ("comparison", {"method": "lejepa", "spread": 6.4, "batch_size": 16, "validation": True}),
        ("mnist", {"epochs": 10, "objective": "margin"}),
        ("paper_c_curves", {"seed": 9, "width": 10}),
        ("paper_random_bits", {"epochs": 10, "seed": 9, "random_bits": 4, "probe_labels": 0}),
        ("paper_flowers", {"epochs": 35, "seed": 9, "digits": 16, "image_size": 224}),
        ("paper_benchmarks", {"epochs": 600, "dataset": "tiny-imagenet", "encoder": "resnet50"}),
        ("robust", {"epochs": 200, "robust": True, "digit_channel": True, "seed": 4}),
        ("widths", {"epochs": 10, "width": 2048, "reg": 0.1, "validation": True, "seed": 4}),
    ],
)
@pytest.mark.usefixtures("few_pairs")
def test_the_full_protocol_is_asked_for_and_written_up(
    script, expected, flags, photos, tmp_path, monkeypatch
):
    """Every run that the script asks for is answered by one tiny run."""
    asked = []
    tiny = (
        {"dataset": "c-curves"}
        if "curves" in script
        else {"dataset": str(photos), "random_bits": 1}
    )
    tiny = resolve(**tiny, steps=1, robust=script == "robust")

    def answer(**settings):
        asked.append(vars(resolve(**settings)))
        return tiny

    monkeypatch.setattr(cells, "resolve", answer)
    monkeypatch.setattr(Cells, "transfer", lambda self, settings, _: self(settings))
    monkeypatch.setattr(costs, "costs", lambda: {"fcl": ["1 ms, 1 MB"] * len(costs.BATCHES)})
    module = importlib.import_module(f"benchmarks.training.{script}")
    monkeypatch.setattr(sys, "argv", [module.__file__, "--full", *flags])
    module.main()
    assert any(expected.items() <= config.items() for config in asked)
    (page,) = (tmp_path / "out").glob("*_full.md")
    assert f"-m {module.__name__} --full" in page.read_text(encoding="utf-8")
    assert script in ("widths", "comparison") or list((tmp_path / "out").glob("*.png"))


def test_the_lean_nt_xent_is_simclrs_loss():
    views = torch.randn(2, 9, 5)
    torch.testing.assert_close(costs.nt_xent(*views), NTXentLoss(0.2)(*views))
