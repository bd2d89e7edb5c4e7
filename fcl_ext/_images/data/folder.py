"""Folders of images as people keep them."""

import os
from collections import Counter
from pathlib import Path

import numpy as np
from torchvision.datasets.folder import IMG_EXTENSIONS

from fcl_ext._images.data.images import ImageFiles, own_side
from fcl_ext._images.data.split import UNLABELLED, Dataset, Split

_SUFFIXES = (*IMG_EXTENSIONS, ".avif", ".gif", ".jfif")
_UNREAD = (".heic", ".heif", ".hif", ".jxl", ".dng", ".cr2", ".cr3", ".nef", ".arw", ".dcm")
_TEST_FOLDERS = ("test", "val", "valid", "validation")

Listing = list[tuple[Path, str | None]]


def list_folder(root: Path, side: int) -> Dataset:
    """Lists ``root/[train|test/][class/]**/image``. Images outside a class folder have no label."""
    if not root.is_dir():
        raise ValueError(f"the folder of images {root} does not exist")
    parts = {path.name.lower(): path for path in root.iterdir() if path.is_dir()}
    train = list_images(parts["train"]) if "train" in parts else []
    others = [part for name, part in parts.items() if name not in ("train", *_TEST_FOLDERS)]
    others = [part for part in others if _shown(part.name) and train and list_images(part)]
    # Beside `bus` and `car`, a `train` without classes of its own is one more class.
    if not train or (others and len({label for _, label in train} - {None}) < 2):
        return of_listings(root, list_images(root), [], side)
    tests = (list_images(parts[name]) for name in _TEST_FOLDERS if name in parts)
    labelled = ([entry for entry in test if entry[1] is not None] for test in tests)
    notes = [f"The folder {part.name!r} beside 'train' is left out." for part in sorted(others)]
    return of_listings(root, train, next(filter(None, labelled), []), side, *notes)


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
        names = (name for name in sorted(files) if name.lower().endswith(_SUFFIXES + _UNREAD))
        listing += [(here / name, label) for name in names if _shown(name)]
    return listing


def _shown(name: str) -> bool:
    return not name.startswith(".") and name not in ("__MACOSX", "@eaDir")


def of_listings(root: Path, train: Listing, test: Listing, side: int, *notes: str) -> Dataset:
    unread = Counter(p.suffix.upper() for p, _ in train + test if p.suffix.lower() in _UNREAD)
    notes += tuple(
        f"Skipped {n:,} {kind} file(s): save them as JPEG." for kind, n in unread.items()
    )
    train, test = ([e for e in part if e[0].suffix.upper() not in unread] for part in (train, test))
    if not train:
        empty = f"{root} holds no training images ({', '.join(_SUFFIXES)})."
        raise ValueError(" ".join([empty, *notes]))
    if len({label for _, label in train} - {None}) < 2:
        train, test = [(path, None) for path, _ in train], []
    paths, labels = zip(*train, *test, strict=True)
    classes = sorted(set(labels) - {None})
    numbers = {None: UNLABELLED} | {name: number for number, name in enumerate(classes)}
    images = ImageFiles(np.array(paths), side or own_side(paths))
    rows = Split.of(images, [numbers[label] for label in labels])
    files = [path.relative_to(root).as_posix() for path in paths]
    return Dataset(rows[: len(train)], rows[len(train) :], classes, files, notes)
