import csv
import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.datasets import load_wine

from fcl_ext.cli import main


@pytest.fixture
def grid():
    return torch.cat([torch.zeros(1), torch.logspace(-1, 1, 39, dtype=torch.float64)])


@pytest.fixture
def wine():
    return load_wine(return_X_y=True)


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr("fcl_ext.contrast._sweep.rows.CHUNK_BYTES", 4096)


@pytest.fixture
def in_steps(monkeypatch):
    """No ccPCA is planned as one native call."""
    for module in "_sweep.plan", "_operators":
        monkeypatch.setattr(f"fcl_ext.contrast.{module}.fits_one_call", lambda *_: False)


@pytest.fixture
def device_route(monkeypatch, in_steps):
    """Sends CPU tensors through the code that CUDA tensors take."""
    monkeypatch.setattr("fcl_ext.contrast._sweep.products.is_native", lambda device: False)


@pytest.fixture
def in_rows(monkeypatch):
    """Narrow tables are planned as those of many features are."""
    monkeypatch.setattr("fcl_ext.contrast._sweep.plan._is_many", lambda features: True)
    monkeypatch.setattr("fcl_ext.contrast._sweep.sparse_rows._MOST_ENTRIES", 1500)


@pytest.fixture
def no_room_for_matrices(monkeypatch, in_rows):
    """Dense tables are planned as those whose covariances exceed the memory are."""
    monkeypatch.setattr("fcl_ext.contrast._sweep.plan._has_room", lambda *_: False)
    monkeypatch.setattr("fcl_ext.contrast._sweep.footprint.of_rows", lambda *_: (0, 0))


@pytest.fixture
def matrix_solver(monkeypatch):
    """Takes a solver's name, and plans it for all formed matrices."""
    return lambda name: monkeypatch.setattr(
        "fcl_ext.contrast._sweep.plan.matrix_solver", lambda *_: name
    )


@pytest.fixture
def sections(monkeypatch):
    """Takes how many clusters get a section of their own, whose plots are most of a page's time."""
    return lambda most: monkeypatch.setattr("fcl_ext.contrast._report.pages.MAX_SECTIONS", most)


def _save(path, header, values, labels=None):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(header)
        for index, row in enumerate(np.asarray(values).tolist()):
            writer.writerow(row if labels is None else [*row, labels[index]])
    return path


def _rows(path):
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.reader(file))


def _contrast(out, *arguments):
    assert main(["contrast", *map(str, arguments), "--out", str(out)]) == 0
    header, *rows = _rows(out / "contributions.csv")
    return SimpleNamespace(
        folder=out,
        columns=header[1:],
        features=[row[0] for row in rows],
        contributions=np.array([row[1:] for row in rows], float).T,
        summary=json.loads((out / "summary.json").read_bytes()),
        scores=_rows(out / "scores.csv"),
        page=None if "--no-page" in arguments else (out / "report.html").read_text("utf-8"),
    )


@pytest.fixture(scope="session")
def save():
    return _save


@pytest.fixture(scope="session")
def contrast():
    """Runs `fcl contrast` into a folder and reads what it wrote."""
    return _contrast


@pytest.fixture(scope="session")
def wine_report(tmp_path_factory):
    return _contrast(tmp_path_factory.mktemp("wine"))


@pytest.fixture(scope="session")
def noise_report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("noise")
    values = np.random.default_rng(1).normal(size=(40, 200))
    np.savez(folder / "t.npz", X=values, y=np.arange(40) % 2)
    return _contrast(folder, folder / "t.npz", "--label", "y")


def _donors(count, paired, shift=0, programme=0, rows=30, seed=0):
    """A frame of two arms of `count` donors, whose levels differ more than their rows do.

    Arm a is higher in x0 by `shift`, and its x1 to x3 move together by `programme`.
    """
    rng, parts = np.random.default_rng(seed), []
    levels = 3 * rng.normal(size=(2 * count, 8))
    for sample in range(2 * count):
        donor = sample % count if paired else sample
        values = rng.normal(size=(rows, 8)) + levels[donor] + 0.1 * rng.normal(size=8)
        if sample < count:
            values[:, 0] += shift
            values[:, 1:4] += programme * rng.normal(size=(rows, 1))
        frame = pd.DataFrame(values).add_prefix("x")
        parts.append(frame.assign(arm="ab"[sample // count], donor=f"D{donor}"))
    return pd.concat(parts, ignore_index=True)


@pytest.fixture(scope="session")
def donors():
    return _donors


@pytest.fixture
def shifted():
    """Four features; cluster 0 is shifted up in feature 1, and cluster 1 down in feature 3."""
    values = np.random.default_rng(0).normal(size=(120, 4))
    labels = np.repeat([0, 1, -1], [25, 25, 70])
    values[labels == 0, 1] += 8
    values[labels == 1, 3] -= 8
    return values, labels
