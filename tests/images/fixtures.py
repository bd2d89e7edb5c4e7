"""What the tests of images and of the harness share. Their conftest.py import it."""

import json

import numpy as np
import pytest
from PIL import Image

from fcl_ext.cli import main


@pytest.fixture
def fcl(capsys):
    """Runs the command line. Returns what it printed, or with ``fails`` its message."""

    def run(*arguments, fails=False):
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
        out, err = capsys.readouterr()
        assert bool(status) == fails, err
        return err if fails else out

    return run


@pytest.fixture
def train(fcl, tmp_path):
    """A short run on the CPU, by default on the digits and unchecked. Returns its metrics."""

    def run(*flags, out="run", steps=3, check=False):
        flags += () if check else ("--no-check",)
        fcl("train", "--out", tmp_path / out, "--device", "cpu", "--steps", steps, *flags)
        return json.loads((tmp_path / out / "metrics.json").read_text())

    return run


@pytest.fixture
def few_pairs(monkeypatch):
    """For robust runs on a handful of images, which need not be gone through a hundred times."""
    monkeypatch.setattr("fcl_ext.training.search._PAIRS", 128)


@pytest.fixture
def save_image():
    def save(path, pixels):
        path.parent.mkdir(parents=True, exist_ok=True)
        image = pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)
        image.save(path)

    return save


@pytest.fixture
def photos(tmp_path, save_image):
    """Two class folders, of ten dark and ten light images."""
    random = np.random.default_rng(0)
    for name, low in (("dark", 0), ("light", 150)):
        for index in range(10):
            pixels = random.integers(low, low + 100, (12, 12, 3), dtype=np.uint8)
            save_image(tmp_path / "photos" / name / f"{index}.png", pixels)
    return tmp_path / "photos"
