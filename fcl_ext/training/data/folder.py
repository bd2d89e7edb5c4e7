"""Folders of images as people keep them."""

import os
import statistics
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor
from torchvision.datasets.folder import IMG_EXTENSIONS

from fcl_ext.training.data.split import UNLABELLED, Dataset, Split, empty_images

_SUFFIXES = (*IMG_EXTENSIONS, ".avif", ".gif", ".jfif")
_TEST_FOLDERS = ("test", "val", "valid", "validation")
_LARGEST_OWN_SIDE = 64
# Neither black nor white, so that drawings of either colour stay visible.
_BACKDROP = (128, 128, 128, 255)

Listing = list[tuple[Path, str | None]]


def load_folder(root: Path, side: int) -> Dataset:
    """Reads ``root/[train|test/][class/]**/image``. Images outside a class folder have no label."""
    parts = {path.name.lower(): path for path in root.iterdir() if path.is_dir()}
    if "train" not in parts:
        return load_listings(root, list_images(root), [], side)
    tests = (list_images(parts[name]) for name in _TEST_FOLDERS if name in parts)
    labelled = ([entry for entry in test if entry[1] is not None] for test in tests)
    return load_listings(root, list_images(parts["train"]), next(filter(None, labelled), []), side)


def list_images(root: Path) -> Listing:
    """Every image below ``root`` in a fixed order, with the first folder on its path."""

    def fail(error: OSError) -> None:
        raise error

    listing: Listing = []
    for folder, folders, files in os.walk(root, onerror=fail, followlinks=True):
        here = Path(folder)
        above = {path.resolve() for path in (here, *here.parents)}
        # A link to a folder above would never end.
        folders[:] = sorted(f for f in folders if _shown(f) and (here / f).resolve() not in above)
        label = next(iter(here.relative_to(root).parts), None)
        names = (name for name in sorted(files) if name.lower().endswith(_SUFFIXES))
        listing += [(here / name, label) for name in names if _shown(name)]
    return listing


def _shown(name: str) -> bool:
    return not name.startswith(".") and name not in ("__MACOSX", "@eaDir")


def load_listings(root: Path, train: Listing, test: Listing, side: int) -> Dataset:
    if not train:
        raise ValueError(f"{root} holds no training images ({', '.join(_SUFFIXES)})")
    if len({label for _, label in train} - {None}) < 2:
        train, test = [(path, None) for path, _ in train], []
    classes = sorted({label for _, label in train + test if label is not None})
    numbers = {None: UNLABELLED} | {name: number for number, name in enumerate(classes)}
    paths = [path for path, _ in train + test]
    images = read_images(paths, side or _own_side(paths))
    rows = Split.of(images, [numbers[label] for _, label in train + test])
    splits = (rows[: len(train)], rows[len(train) :]) if test else rows.hold_out()
    return Dataset(*splits, classes, [path.relative_to(root).as_posix() for path in paths])


def _own_side(paths: Sequence[Path]) -> int:
    sides = []
    for path in paths[:: len(paths) // 100 + 1]:
        with _opened(path) as image:
            sides.append(min(image.size))
    return min(statistics.median_low(sides), _LARGEST_OWN_SIDE)


def read_images(paths: Sequence[Path], side: int) -> Tensor:
    """The central squares of the images as RGB bytes ``[N, 3, side, side]``."""
    images = empty_images(len(paths), 3, side)
    pixels = images.permute(0, 2, 3, 1).numpy()

    def read(row: int) -> None:
        with _opened(paths[row]) as image:
            # JPEG can decode at a fraction of its size, which is far quicker for photographs.
            image.draft(None, (2 * side, 2 * side))
            pixels[row] = ImageOps.fit(_rgb(ImageOps.exif_transpose(image)), (side, side))

    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        list(pool.map(read, range(len(paths))))
    return images


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path) as image:
            yield image
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise ValueError(f"cannot read the image {path}: {error}") from error


def _rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        # Pillow's own conversion would clip these to 255 without a word.
        white = 1 if image.mode == "F" else 65535
        values = np.asarray(image) / white
        if not 0 <= values.min() <= values.max() <= 1:
            raise ValueError(f"its values must lie between 0 and {white}")
        image = Image.fromarray((values * 255).round().astype(np.uint8))
    if image.has_transparency_data:
        backdrop = Image.new("RGBA", image.size, _BACKDROP)
        image = Image.alpha_composite(backdrop, image.convert("RGBA"))
    return image.convert("RGB")
