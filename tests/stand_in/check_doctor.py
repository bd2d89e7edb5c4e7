"""`fcl doctor` passes a sound device, and its rival is a fair one there."""

import json
from dataclasses import replace

import pytest
import torch
from stand_in.device import DEVICE
from stand_in.watch import Watch

from fcl_ext.cli import main
from fcl_ext.doctor import agreement, cases, plain, speed
from fcl_ext.doctor.problems import Problem


def test_the_command_passes(like_apple, tmp_path, monkeypatch, capsys):
    def all_cases(dtype):
        """Every case in float32, and each operator once in the other types."""
        found = list(cases.all_cases(dtype))
        return found if dtype == torch.float32 else {c.operator: c for c in found[::-1]}.values()

    monkeypatch.setattr(agreement, "all_cases", all_cases)
    monkeypatch.setattr(cases, "_LARGE", Problem((40, 30)))
    monkeypatch.setattr(speed, "_EVERYWHERE", [("logdet", Problem((16, 4)))])
    monkeypatch.setattr(speed, "_ON_ACCELERATORS", [("margin", Problem((16, 4)))])
    with Watch(like_apple, tf32=False, command=True):
        status = main(["doctor", "--device", "remote", "--json", str(tmp_path / "report.json")])
        assert not torch.backends.cuda.matmul.allow_tf32
    assert status == 0, capsys.readouterr().out
    report = json.loads((tmp_path / "report.json").read_text())
    assert ("float64" in {check["dtype"] for check in report["checks"]}) != like_apple
    assert ("plain" in report["timings"][1]["seconds"]) != like_apple


def test_an_operator_that_rounds_to_tf32_fails():
    case = next(case for case in cases.all_cases(torch.float32) if case.operator == "scatter")
    with Watch(tf32=False):
        (check,) = agreement.check(replace(case, call=case.definition), DEVICE)
    assert "is off by" in check.problem


@pytest.mark.parametrize("width", [5, 50])
def test_the_rival_waits_for_the_host_only_in_eigh(width):
    with Watch() as watch:
        z = torch.randn(2, 12, width, device=DEVICE, requires_grad=True)
        plain.logdet_loss(z.flatten(0, 1), torch.arange(24, device=DEVICE) % 12, 12).backward()
        assert not watch.transfers
        plain.margin_loss(*z, 0.01, 1.0).backward()
        assert watch.transfers == {"_linalg_eigh"}
