"""The page of `fcl diagnose` in a real browser."""

from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from fcl_ext.cli import main

CLASSES = ["<b>{{ 7 * 7 }}", "`径` &amp; <i>"]
FILE = '"><s onmouseover="document.title=1">{}.png'


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    root = tmp_path_factory.mktemp("diagnosis")
    photos, random = root / "<u>photos", np.random.default_rng(0)
    for name in CLASSES:
        (photos / name).mkdir(parents=True)
        for index in range(25):
            pixels = random.integers(0, 256, (8, 8, 3), np.uint8)
            Image.fromarray(pixels).save(photos / name / FILE.format(index))
    flags = ["--dataset", str(photos), "--random-bits", "3", "--device", "cpu"]
    assert main(["train", "--out", str(root / "run"), "--steps", "1", "--no-check", *flags]) == 0
    assert main(["diagnose", str(root / "run"), "--out", str(root), "--sample", "64"]) == 0
    return SimpleNamespace(folder=root)


def test_the_page_is_whole_and_names_stay_text(browser, show, report):
    find = show(report)
    assert "channels 3–5 (the random bits)" in find("#verdict h2")[0].text
    assert "fcl train --robust" in [code.text for code in find("#verdict code")]
    assert [plot.size["height"] > 150 for plot in find("figure svg")] == [True] * 3
    assert len(find(".group .cells span")) == 2 * 3
    assert browser.execute_script("return [...document.images].every(i => i.naturalWidth)")
    ids = browser.execute_script("return [...document.querySelectorAll('[id]')].map(e => e.id)")
    assert {link.get_attribute("hash")[1:] for link in find("a")} <= set(ids)

    assert browser.title == "Diagnosis of <u>photos"
    assert find("b, i, u, s") == []
    assert {name.text for name in find("bdi")} == {f"“{name}”" for name in CLASSES}
    files = {f"{name}/{FILE.format(index)}" for name in CLASSES for index in range(25)}
    assert {image.get_attribute("title") for image in find(".members img")} < files


def test_the_page_fits_a_phone(browser, show, report):
    show(report, 380)
    assert browser.execute_script("return document.documentElement.scrollWidth") <= 380
