"""Repeated rows, on which torch's own QR gives NaN on Arm."""

import pytest
import torch
from views import assert_near

from fcl_ext import FisherMonitor
from fcl_ext._common.qr import qr_of_rows


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("copies", [7, 100])
def test_copies_of_a_row(dtype, copies):
    rows = torch.randn(21, 400, dtype=dtype)[[0] * copies + [*range(1, 21)]]
    rows[-1] = 0
    basis, coordinates = qr_of_rows(rows)
    tolerance = 50 * torch.finfo(dtype).eps
    assert_near(coordinates @ basis, rows, tolerance)
    assert_near(basis @ basis.T, torch.eye(len(rows), dtype=dtype), tolerance)


def test_the_monitor_scores_a_wide_collapse():
    monitor, rows = FisherMonitor(), torch.randn(400).expand(50, 400)
    monitor.update(rows, rows)
    scores = monitor.compute()
    assert scores["rankme"] == pytest.approx(1, abs=1e-3)
    assert scores["loss"] == pytest.approx(0, abs=1e-9)
