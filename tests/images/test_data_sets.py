"""Small files in each data set's real format, served from a loopback mock."""

import gzip
import hashlib
import pickle
import shutil
import socket
import struct
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
import torch
from torchvision import datasets

from fcl_ext._images.data import load, public, synthetic
from fcl_ext._images.settings import Source

DOWNLOADED = ["mnist", "cifar10", "cifar100", "stl10", "tiny-imagenet", "digits-on-flowers"]


def md5(path):
    return hashlib.md5(path.read_bytes()).hexdigest()


def pixels(*shape):
    return np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)


def point_downloads_at(url, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr(datasets.MNIST, "mirrors", [url])
    for kind in (datasets.CIFAR10, datasets.CIFAR100, datasets.STL10):
        monkeypatch.setattr(kind, "url", url + kind.filename)
    for name, address in public.ARCHIVES.items():
        monkeypatch.setitem(public.ARCHIVES, name, url + address.rpartition("/")[2])


@pytest.fixture
def site(tmp_path, monkeypatch):
    folder = tmp_path / "site"
    folder.mkdir()
    with HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)
    ) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        point_downloads_at(f"http://127.0.0.1:{server.server_port}/", monkeypatch)
        yield folder
        server.shutdown()


@pytest.fixture
def fetch(site, tmp_path):
    """Loads a data set from the mock, and then again from the disk alone."""

    def run(dataset, **settings):
        source = Source(dataset=dataset, **settings)
        first = load(source, tmp_path / "root")
        for path in site.glob("*.*"):
            path.unlink()
        assert load(source, tmp_path / "root").fingerprint() == first.fingerprint()
        return first

    return run


@pytest.fixture
def mnist_images(site, monkeypatch):
    images = pixels(6, 28, 28)
    for part, rows in (("train", images[:4]), ("t10k", images[4:])):
        content = struct.pack(">4i", 2051, len(rows), 28, 28) + rows.tobytes()
        (site / f"{part}-images-idx3-ubyte.gz").write_bytes(gzip.compress(content))
        content = struct.pack(">2i", 2049, len(rows)) + bytes(range(len(rows)))
        (site / f"{part}-labels-idx1-ubyte.gz").write_bytes(gzip.compress(content))
    resources = [(name, md5(site / name)) for name, _ in datasets.MNIST.resources]
    monkeypatch.setattr(datasets.MNIST, "resources", resources)
    return torch.from_numpy(images)[:, None]


def pack(site, folder, name):
    packed = shutil.make_archive(
        site / "new", "zip" if name.endswith("zip") else "gztar", site, folder
    )
    return (site / packed).rename(site / name)


def test_mnist(mnist_images, fetch):
    data = fetch("mnist")
    assert torch.equal(torch.cat([data.train.images, data.test.images]), mnist_images)
    assert data.train.labels.tolist() == [0, 1, 2, 3]


def test_mnist_as_four_packed_files_and_with_one_cut_short(mnist_images, site):
    assert torch.equal(public.mnist(site).test.images, mnist_images[4:])
    path = site / "t10k-images-idx3-ubyte.gz"
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(ValueError, match=r"t10k-images-idx3-ubyte\.gz is damaged"):
        public.mnist(site)


@pytest.mark.parametrize(
    ("name", "kind", "key"),
    [("cifar10", datasets.CIFAR10, "labels"), ("cifar100", datasets.CIFAR100, "fine_labels")],
)
def test_cifar(name, kind, key, site, fetch, monkeypatch):
    folder, images = site / kind.base_folder, pixels(2, 3, 32, 32)
    folder.mkdir()
    batches = len(kind.train_list)
    for listing in ("train_list", "test_list"):
        paths = [folder / file for file, _ in getattr(kind, listing)]
        for path in paths:
            path.write_bytes(pickle.dumps({"data": images.reshape(2, -1), key: [1, 0]}))
        monkeypatch.setattr(kind, listing, [(path.name, md5(path)) for path in paths])
    meta = folder / kind.meta["filename"]
    meta.write_bytes(pickle.dumps({kind.meta["key"]: ["cat", "dog"]}))
    monkeypatch.setitem(kind.meta, "md5", md5(meta))
    monkeypatch.setattr(kind, "tgz_md5", md5(pack(site, folder.name, kind.filename)))
    data = fetch(name)
    assert torch.equal(data.test.images, torch.from_numpy(images))
    assert (data.train.labels.tolist(), data.classes) == ([1, 0] * batches, ["cat", "dog"])


def test_stl10_stores_columns_first_and_counts_from_one(site, fetch, monkeypatch):
    kind, images = datasets.STL10, pixels(2, 3, 96, 96)
    folder = site / kind.base_folder
    folder.mkdir()
    for listing in ("train_list", "test_list"):
        paths = [folder / file for file, _ in getattr(kind, listing)]
        for path in paths:
            path.write_bytes(images.swapaxes(2, 3).tobytes() if "X" in path.name else b"\x0a\x01")
        monkeypatch.setattr(kind, listing, [(path.name, md5(path)) for path in paths])
    monkeypatch.setattr(kind, "tgz_md5", md5(pack(site, folder.name, kind.filename)))
    data = fetch("stl10")
    assert torch.equal(data.train.images, torch.from_numpy(images))
    assert data.test.labels.tolist() == [9, 0]


@pytest.mark.parametrize("sorted_into_classes", [False, True])
def test_tiny_imagenet(sorted_into_classes, site, fetch, save_image):
    folder = site / "tiny-imagenet-200"
    for index, name in enumerate(("n02", "n01")):
        save_image(folder / "train" / name / "images" / f"{name}_0.JPEG", pixels(64, 64, 3))
        (folder / "train" / name / f"{name}_boxes.txt").write_text(f"{name}_0.JPEG\t0\t0\t9\t9\n")
        place = name if sorted_into_classes else "images"
        save_image(folder / "val" / place / f"val_{index}.JPEG", pixels(64, 64))
    lines = "val_0.JPEG\tn02\t0\t32\t44\t62\nval_1.JPEG\tn01\t52\t55\t57\t59\n"
    (folder / "val" / "val_annotations.txt").write_text(lines)
    pack(site, folder.name, "tiny-imagenet-200.zip")
    data = fetch("tiny-imagenet")
    assert data.train.images.shape == (2, 3, 64, 64)
    names = [data.files[row][-10:] for row in data.test.ids]
    assert dict(zip(names, data.test.labels.tolist(), strict=True)) == {
        "val_0.JPEG": 1,
        "val_1.JPEG": 0,
    }


def test_digits_on_flowers(site, fetch, mnist_images, save_image):
    for name in ("daisy", "roses"):
        for index in range(5):
            save_image(site / "flower_photos" / name / f"{index}.jpg", 0 * pixels(240, 320, 3))
    (site / "flower_photos" / "LICENSE.txt").write_text("CC BY")
    pack(site, "flower_photos", "flower_photos.tgz")
    data = fetch("digits-on-flowers", digits=4, image_size=224)
    assert (len(data.train), len(data.test), data.classes) == (8, 2, ["daisy", "roses"])
    image, inked = data.train.images[0], torch.zeros(224, dtype=torch.bool)
    inked[31:103] = inked[121:193] = True
    assert torch.equal(image.any(0).any(0), inked)
    assert torch.equal(image[:, 31:103, 31:103], image[:, 121:193, 121:193])


@pytest.mark.parametrize("name", DOWNLOADED)
def test_offline_the_message_says_where_the_data_belong(name, fcl, tmp_path, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        point_downloads_at(f"http://127.0.0.1:{deaf.getsockname()[1]}/", monkeypatch)
        flags = ("--dataset", name, "--data", tmp_path / "root")
        message = fcl("train", "--out", tmp_path / "run", *flags, fails=True)
    assert f"is not in {tmp_path / 'root'}" in message
    assert "could not be downloaded" in message


def test_a_broken_archive_leaves_nothing_that_looks_like_data(site, tmp_path):
    (site / "tiny-imagenet-200.zip").write_text("<html>Sign in to use this network</html>")
    with pytest.raises(OSError, match="could not be downloaded"):
        public.unpacked(tmp_path / "root", "tiny-imagenet-200")
    assert not list((tmp_path / "root").iterdir())


def test_c_curves_follow_the_papers_formulas():
    train = synthetic.c_curves().train
    first, second = (train.images[train.labels == label] for label in (0, 1))
    arc = 5 - 20 * np.exp(-((np.pi / 4) ** 2) / 2)
    assert (len(first), len(second)) == (4000, 4000)
    assert first[:, :2].mean(0).tolist() == pytest.approx([arc, -5], abs=0.3)
    assert second[:, :2].mean(0).tolist() == pytest.approx([-arc, 5], abs=0.3)
    assert first[:, 2:].std().item() == pytest.approx(5, abs=0.1)


def test_validation_never_touches_the_test_images(tmp_path):
    whole, tuned = (load(Source(validation=flag), tmp_path) for flag in (False, True))
    assert sorted(tuned.train.ids.tolist() + tuned.test.ids.tolist()) == whole.train.ids.tolist()
    assert not set(whole.train.ids.tolist()) & set(whole.test.ids.tolist())
    assert np.ptp(whole.test.labels.bincount().numpy()) <= 2
