import csv
import json
import os
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By

from fcl_ext.cli import main

_FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)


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


@pytest.fixture
def shifted():
    """Four features; cluster 0 is shifted up in feature 1, and cluster 1 down in feature 3."""
    values = np.random.default_rng(0).normal(size=(120, 4))
    labels = np.repeat([0, 1, -1], [25, 25, 70])
    values[labels == 0, 1] += 8
    values[labels == 1, 3] -= 8
    return values, labels


@pytest.fixture(scope="session")
def browser():
    binary = next(filter(None, map(shutil.which, ["chromium", "google-chrome"])), None)
    driver = shutil.which("chromedriver")
    if not (binary and driver):
        pytest.skip("needs chromium (or google-chrome) and chromedriver on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = binary
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    for flag in _FLAGS.split():
        options.add_argument(flag)
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")  # Chromium does not start as root without it
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chrome:
        yield chrome


@pytest.fixture
def show(browser, tmp_path):
    def open_alone(report, width=1200):
        """Away from its folder, as when it is sent to someone."""
        path = tmp_path / "sent.html"
        shutil.copy(report.folder / "report.html", path)
        metrics = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
        browser.get(path.as_uri())
        return lambda selector: browser.find_elements(By.CSS_SELECTOR, selector)

    yield open_alone
    assert browser.get_log("browser") == []  # no script error, and nothing blocked or missing
