"""`fcl_ext.load_encoder` against what `fcl embed` writes."""

import csv
import json
import pickle

import numpy as np
import pytest
import timm
import torch
from PIL import Image
from safetensors.torch import save_file
from torch.testing import assert_close

import fcl_ext
from fcl_ext._common.devices import CPU
from fcl_ext._images.data import Dataset, Split, load
from fcl_ext._images.runs import Run
from fcl_ext._images.settings import Source
from fcl_ext._images.stages import StageFilters
from fcl_ext.cli import main

QUICK = ["--steps", "2", "--batch-size", "8", "--no-check", "--device", "cpu"]


@pytest.fixture(scope="module")
def album(tmp_path_factory):
    """Files of several kinds and sizes. The JPEGs are large enough to be decoded at a fraction."""
    root, random = tmp_path_factory.mktemp("album"), np.random.default_rng(0)
    turned = Image.Exif()
    turned[0x0112] = 6
    kinds = [("RGB", "jpg", {}), ("RGB", "jpg", {"exif": turned}), ("RGBA", "png", {})]
    for index, (mode, suffix, options) in enumerate([*kinds, ("L", "png", {"exif": turned})] * 3):
        pixels = random.integers(256, size=(70 + index, 90, 4), dtype=np.uint8)
        Image.fromarray(pixels).convert(mode).save(root / f"{index}.{suffix}", **options)
    return root


@pytest.fixture(scope="module")
def runs(album, tmp_path_factory):
    root = tmp_path_factory.mktemp("runs")
    own = {"input_size": [3, 16, 16], "mean": [0.1, 0.2, 0.3], "std": [0.5, 0.6, 0.7]}
    config = {"architecture": "test_resnet", "pretrained_cfg": own}
    (root / "config.json").write_text(json.dumps(config))
    save_file(timm.create_model("test_resnet").state_dict(), root / "model.safetensors")
    colour = ["--dataset", str(album), "--image-size", "16"]
    for name, flags in {
        "plain": colour,
        "grey": ["--probe-labels", "10"],
        "pretrained": [*colour, "--encoder", str(root)],
        # Views that equal the image leave every low frequency to be erased.
        "robust": [*colour, "--robust", "--augment", "crop", "--min-crop", "1"],
        "bits": [*colour, "--robust", "--random-bits", "2"],
    }.items():
        assert main(["train", "--out", str(root / name), *flags, *QUICK]) == 0
    return root


def embedded(run, album, folder):
    out = folder / "z.csv"
    flags = ["--dataset", str(album), "--out", str(out), "--device", "cpu"]
    assert main(["embed", str(run), *flags]) == 0
    with out.open() as table:
        _, *rows = csv.reader(table)
    return [album / row[0] for row in rows], torch.tensor([list(map(float, r[2:])) for r in rows])


@pytest.mark.parametrize("name", ["plain", "grey", "pretrained", "robust"])
def test_it_gives_what_embed_writes_and_exports(name, runs, album, tmp_path):
    paths, expected = embedded(runs / name, album, tmp_path)
    state = torch.get_rng_state()
    encoder = fcl_ext.load_encoder(str(runs / name))
    assert torch.equal(torch.get_rng_state(), state)
    assert not any(module.training for module in encoder.modules())
    images = torch.stack([encoder.transform(path) for path in paths])
    assert_close(encoder(images), expected, rtol=1e-4, atol=1e-4)

    batch = ({0: torch.export.Dim("batch")},)
    program = torch.export.export(encoder, (images[:2],), dynamic_shapes=batch)
    assert all(weights.is_contiguous() for weights in program.state_dict.values())
    if name == "robust":
        torch.export.save(program, tmp_path / "encoder.pt2")
        program = torch.export.load(tmp_path / "encoder.pt2")
    exported = program.module()
    for count in (1, 5):
        assert_close(exported(images[:count]), expected[:count], rtol=1e-4, atol=1e-4)


def test_every_filter_exports():
    state = {"marks.region": torch.eye(8).bool(), "marks.fill": torch.rand(3, 1, 1)}
    state |= {"stamps.ratios": torch.ones(2), "channels.hidden": torch.tensor([1])}
    state |= {f"stamps.{name}": torch.randn(2, 4, 4) for name in ("patterns", "detectors")}
    state |= {"invariants.ratios": torch.ones(1), "invariants.directions": torch.randn(1, 3, 2, 2)}
    filters, images = StageFilters(state), torch.rand(5, 3, 16, 16)
    batch = ({0: torch.export.Dim("batch")},)
    exported = torch.export.export(filters, (images[:2],), dynamic_shapes=batch).module()
    assert_close(exported(images), filters(images))


@pytest.mark.parametrize("name", ["plain", "grey"])
def test_the_transform_gives_the_very_input_and_spares_the_image(name, runs, album):
    run = Run.load(runs / name)
    data = load(Source(str(album), image_size=16), album, run.colours)
    transform = pickle.loads(pickle.dumps(fcl_ext.load_encoder(runs / name).transform))
    for file, expected in zip(data.files, data.train.inputs(CPU), strict=True):
        with Image.open(album / file) as image, Image.open(album / file) as untouched:
            assert torch.equal(transform(image), expected)
            assert np.array_equal(image, untouched)
            # Now it is decoded in full, and a JPEG's pixels have taken another way.
            assert (transform(image) - expected).abs().mean() <= 0.03 * file.endswith("jpg")


def test_random_bits_are_the_last_channels(runs, album, tmp_path):
    paths, expected = embedded(runs / "bits", album, tmp_path)
    encoder = fcl_ext.load_encoder(runs / "bits" / "checkpoint.pt")
    bits = load(Run.load(runs / "bits").source, album).train.bits
    inputs = [encoder.transform(path, bits=own) for path, own in zip(paths, bits, strict=True)]
    assert_close(encoder(torch.stack(inputs)), expected, rtol=1e-4, atol=1e-4)
    for call in (lambda: encoder.transform(paths[0]), lambda: encoder(torch.rand(1, 3, 16, 16))):
        with pytest.raises(ValueError, match=r"3 channel\(s\), then 2 that each hold a random bit"):
            call()


def test_a_digit_is_the_channel_after_the_images_own(fcl, album, tmp_path, monkeypatch):
    digit = torch.randint(256, (1, 1, 28, 28), dtype=torch.uint8)
    mnist = Dataset(Split.of(digit, [0]), Split.of(digit, [0]), [])
    monkeypatch.setattr("fcl_ext._images.data.public.mnist", lambda _: mnist)
    flags = ("--dataset", album, "--image-size", 8, "--digit-channel")
    fcl("train", "--out", tmp_path, *flags, *QUICK)
    paths, expected = embedded(tmp_path, album, tmp_path)
    encoder = fcl_ext.load_encoder(tmp_path)
    image = encoder.transform(paths[0], digit=Image.fromarray(digit[0, 0].numpy()))
    assert_close(encoder(image[None]), expected[:1], rtol=1e-4, atol=1e-4)


def test_mistakes_are_named(runs, tmp_path):
    encoder, images = fcl_ext.load_encoder(runs / "plain"), torch.rand(2, 3, 16, 16)
    assert_close(encoder(images.double()), encoder(images))
    for wrong, cause in [
        (images[0], r"\[n, 3, 16, 16\], but got \[3, 16, 16\]"),
        (images.permute(0, 2, 3, 1), r"but got \[2, 16, 16, 3\]"),
        (images[..., :15], r"but got \[2, 3, 16, 15\]"),
        (Image.new("RGB", (16, 16)), r"but got Image.*transform\(image\)"),
        (images.byte(), "floating point"),
        (255 * images, "from 0 to 1"),
        (2 * images - 1, "not normalised"),
        (images * torch.nan, "got nan"),
    ]:
        with pytest.raises(ValueError, match=cause):
            encoder(wrong)
    with pytest.raises(ValueError, match="takes a PIL image"):
        encoder.transform(images[0])
    with pytest.raises(ValueError, match=r"holds no checkpoint\.pt"):
        fcl_ext.load_encoder(tmp_path)
