"""What is tied to a class is found, described and repaired, and a class's own look is not."""

import json
import pickle
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps
from scipy.stats import fisher_exact
from sklearn.datasets import load_sample_image
from torchvision.transforms.functional import pil_to_tensor

import fcl_ext
from benchmarks.diagnosis.collecting import collect, jittered
from fcl_ext._images import steps
from fcl_ext._images.data import public
from fcl_ext._images.pictures import to_picture
from fcl_ext._images.repair import Repair
from fcl_ext.cli import main
from fcl_ext.diagnosis.reliance import Effect
from fcl_ext.diagnosis.ties import find_ties, proof
from fcl_ext.diagnosis.ties.looks import glance_at, looks_of, step_of
from fcl_ext.diagnosis.ties.survey import Survey, surveyed

LABELS = np.arange(180) % 3


@pytest.fixture(scope="module")
def wide():
    random, images = np.random.default_rng(0), []
    for width in random.integers(44, 60, len(LABELS)):
        coarse = random.normal(128, 80, (14, 18, 1)) + random.normal(0, 25, (14, 18, 3))
        coarse = (coarse + random.normal(0, 12, 3)).clip(0, 255).astype("B")
        fine = Image.fromarray(coarse).resize((width, 32)) + random.normal(0, 12, (32, width, 1))
        images.append(Image.fromarray(fine.clip(0, 255).astype("B")))
    return images


def survey(images, labels=LABELS, groups=()):
    looks = looks_of([glance_at(image.convert("RGB"), 32, step_of(image)) for image in images])
    return Survey.of(looks, labels, lambda row: images[row].convert("RGB"), groups)


def planted(images, kind, rows=LABELS == 1, strength=1.0):
    pairs = enumerate(zip(images, rows, strict=True))
    return [collect(own, kind, strength, 0, row) if has else own for row, (own, has) in pairs]


@pytest.mark.parametrize(
    ("drawn", "kind", "said"),
    [
        ("text", "mark", "has a mark at the bottom left"),
        ("border", "border", "has a vivid red frame"),
        ("bars", "bars", "has white bars at the left and right"),
        ("rotated", "corners", "has black corners"),
        ("cast", "cast", "has a colour cast"),
        ("greyscale", "greyscale", "is in greyscale"),
        ("compressed", "compression", "typically JPEG quality 10,"),
        ("small", "size", "is stored smaller"),
        ("small, enlarged again", "sharpness", "is blurrier"),
    ],
)
def test_each_kind_is_named_and_its_repair_leaves_nothing(wide, drawn, kind, said):
    images = planted(wide, drawn, strength=0.5 if drawn == "compressed" else 1.0)
    ties = find_ties(survey(images))
    assert [(tie.kind, tie.label) for tie in ties.proved] == [(kind, 1)]
    assert said in ties.proved[0].shortcut.text
    assert ties.proved[0].carriers[LABELS == 1].mean() > 0.8
    left = find_ties(survey([ties.repair(image) for image in images])).proved
    assert [tie.kind for tie in left] == []


def test_a_mark_in_the_corner_of_a_third_of_wide_photos_lists_its_files(wide):
    rows = (LABELS == 1) & (np.arange(len(LABELS)) < 66)
    found = fcl_ext.diagnose(planted(wide, "logo", rows), labels=LABELS, sample=180)
    mark = found.summary["findings"][0]
    assert (mark["kind"], mark["files"]) == ("mark", np.flatnonzero(rows).tolist())
    assert "at the bottom right" in mark["text"]
    assert "The same images, given it" in found.html


def test_compression_shows_after_the_files_are_saved_alike(wide):
    images = [image.convert("RGB").resize((40, 40)) for image in planted(wide, "compressed")]
    assert ("compression", 1) in [(tie.kind, tie.label) for tie in find_ties(survey(images)).proved]


def test_what_all_classes_share_and_strokes_of_their_own_raise_no_alarm(wide):
    ties = find_ties(survey(planted(wide, "logo", LABELS >= 0)))
    assert (ties.searched, ties.proved, ties.repair(wide[0])) == ([0, 1, 2], [], wide[0])
    assert find_ties(surveyed(public.digits().sample(400))[1]).proved == []


def test_a_class_of_copies_or_of_one_group_is_not_searched(wide):
    images = [jittered(wide[row % 2], row) if row % 3 == 1 else wide[row] for row in range(180)]
    ties = find_ties(survey(images, groups=[None, None, "one video"] * 60))
    assert not ties.searched


def test_copies_of_one_smooth_picture_tie_nothing_to_their_class(wide):
    smooth = wide[0].resize((4, 3)).resize(wide[0].size)
    rows = (LABELS == 1) & (np.arange(len(LABELS)) < 120)
    found = survey([jittered(smooth, row) if has else wide[row] for row, has in enumerate(rows)])
    assert not find_ties(found).proved
    unjoined = replace(found, families=replace(found.families, scenes=found.families.ids))
    assert find_ties(unjoined).proved


def test_tiles_of_one_photo_make_no_cast():
    photos = [Image.fromarray(load_sample_image(f"{name}.jpg")) for name in ("china", "flower")]
    corners = [(left, top) for left in range(0, 576, 64) for top in range(0, 384, 64)]
    tiles = [own.crop((x, y, x + 64, y + 64)) for own in photos for x, y in corners]
    ties = find_ties(survey(tiles, np.arange(2).repeat(len(corners))))
    assert [*ties.proved, *ties.suspected] == []


def test_too_few_carriers_leave_a_suspicion(wide):
    images = planted(wide, "greyscale", (LABELS == 1) & (np.arange(len(LABELS)) < 39))
    summary = fcl_ext.diagnose(images, labels=LABELS, sample=180).summary
    assert summary["verdict"].startswith("Too few images to prove or rule out the use of grey")
    assert (summary["status"], summary["repair"]["steps"]) == ("inconclusive", [])


def test_fishers_test():
    members, others = np.arange(20) < 7, np.arange(50) < 3
    expected = fisher_exact([[7, 13], [3, 47]], "greater").pvalue
    assert proof._fisher(members, others) == pytest.approx(expected)


def test_a_weak_trial_rules_nothing_out():
    assert not (weak := Effect(32, 0.41, 0.1, 0.02)).is_shown
    assert not weak.is_ruled_out
    assert Effect(32, 0.1, 0.1, 1).is_ruled_out


def test_a_folder_is_diagnosed_repaired_and_trained_on(wide, tmp_path, save_image, capsys):
    root, out, run = tmp_path / "set", tmp_path / "diagnosis", tmp_path / "run"
    for row, image in enumerate(images := planted(wide[:90], "greyscale", LABELS[:90] == 1)):
        save_image(root / "Training" / "abc"[row % 3] / f"p{row}.png", image)
    save_image(
        root / "Testing" / "a" / "p0 again.png",
        ImageOps.mirror(images[0]).point(lambda value: 0.8 * value),
    )
    save_image(root / "Testing" / "c" / "p5 later.png", wide[-1])
    save_image(root / "Training" / "c" / "p99.png", images[3])
    flags = ["--dataset", str(root), "--device", "cpu"]
    assert (
        main(["diagnose", *flags, "--sample", "128", "--groups", r"p\d+", "--out", str(out)]) == 0
    )
    findings = json.loads((out / "summary.json").read_bytes())["findings"]
    assert [sorted(each["files"]) for each in findings if each["kind"] == "duplicates"][:3] == [
        ["Testing/a/p0 again.png", "Training/a/p0.png"],
        ["Testing/a/p0 again.png", "Testing/c/p5 later.png"],
        ["Training/a/p3.png", "Training/c/p99.png"],
    ]

    train = ["train", *flags, "--steps", "1", "--no-check", "--out", str(run)]
    assert main([*train, "--repair", str(out)]) == 0
    (out / "summary.json").write_text("{}")
    red, green, _ = fcl_ext.load_encoder(run).transform(wide[0])
    assert torch.equal(red, green)
    assert main([*train, "--repair", str(out)])
    assert "holds no repair" in capsys.readouterr().err


def test_the_repair_of_normalised_tensors_and_the_probe_with_it(wide):
    images = planted([image.resize((16, 16)) for image in wide], "greyscale")
    images = torch.stack([pil_to_tensor(image) for image in images]) / 64 - 2

    def saturation(batch):
        return batch.std(1).flatten(1).mean(1, keepdim=True).gt(0.01).float()

    found = fcl_ext.diagnose(images, saturation, labels=LABELS, sample=180)
    assert (found.summary["status"], found.summary["ties"][0]["reliance"]) == ("learned", 1)
    trial = found.summary["repair_trial"]
    assert (trial["absent"], trial["given"]["plain"]) == ([1], 0)
    repaired = pickle.loads(pickle.dumps(found.repair))(images.double())
    assert (repaired.shape, repaired.dtype) == (images.shape, torch.float64)
    assert not saturation(repaired).any()
    torch.testing.assert_close(repaired[1].float(), images[1])
    with pytest.raises(ValueError, match="Repair first"):
        found.repair(255 * images)


def test_a_repair_keeps_the_strongest_step_and_a_tensors_shape(wide):
    own = [steps.Compress(30), steps.Reshape(2.0), steps.Compress(10), steps.Reshape(0, 200)]
    repair = Repair.of(own)
    assert repair.steps == [steps.Reshape(2.0, 200), steps.Compress(10)]
    assert repair(wide[0]).size == (20, 10)
    assert to_picture(repair(pil_to_tensor(wide[0])[:1])).size == wide[0].size
    with pytest.raises(ValueError, match="from a newer fcl-ext"):
        Repair.parse(json.dumps(repair.describe() | {"steps": [{"step": "Unknown"}]}))
