"""Folders of images as people keep them."""

import os
from pathlib import Path

import torch
from torchvision.datasets.folder import IMG_EXTENSIONS

from fcl_ext.training.data.images import own_side, read_images
from fcl_ext.training.data.split import UNLABELLED, Dataset, Split

_SUFFIXES = (*IMG_EXTENSIONS, ".avif", ".gif", ".jfif")
_TEST_FOLDERS = ("test", "val", "valid", "validation")

Listing = list[tuple[Path, str | None]]


def load_folder(root: Path, side: int) -> Dataset:
    """Reads ``root/[train|test/][class/]**/image``. Images outside a class folder have no label."""
    return load_listings(root, *_find_splits(root), side)


def sample_folder(root: Path, side: int, most: int) -> Dataset:
    """A fixed random choice of up to ``most`` training images, with none held out."""
    train, _, classes = _with_classes(root, _find_splits(root)[0], [])
    chosen = torch.randperm(len(train), generator=torch.Generator().manual_seed(0))[:most]
    rows, files = _decoded(root, [train[row] for row in sorted(chosen.tolist())], classes, side)
    return Dataset(rows, rows[:0], classes, files)


def _find_splits(root: Path) -> tuple[Listing, Listing]:
    parts = {path.name.lower(): path for path in root.iterdir() if path.is_dir()}
    if "train" not in parts:
        return list_images(root), []
    tests = (list_images(parts[name]) for name in _TEST_FOLDERS if name in parts)
    labelled = ([entry for entry in test if entry[1] is not None] for test in tests)
    return list_images(parts["train"]), next(filter(None, labelled), [])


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
    train, test, classes = _with_classes(root, train, test)
    rows, files = _decoded(root, train + test, classes, side)
    splits = (rows[: len(train)], rows[len(train) :]) if test else rows.hold_out()
    return Dataset(*splits, classes, files)


def _with_classes(root: Path, train: Listing, test: Listing) -> tuple[Listing, Listing, list[str]]:
    if not train:
        raise ValueError(f"{root} holds no training images ({', '.join(_SUFFIXES)})")
    if len({label for _, label in train} - {None}) < 2:
        train, test = [(path, None) for path, _ in train], []
    return train, test, sorted({label for _, label in train + test if label is not None})


def _decoded(
    root: Path, listing: Listing, classes: list[str], side: int
) -> tuple[Split, list[str]]:
    numbers = {None: UNLABELLED} | {name: number for number, name in enumerate(classes)}
    paths = [path for path, _ in listing]
    images = read_images(paths, side or own_side(paths))
    files = [path.relative_to(root).as_posix() for path in paths]
    return Split.of(images, [numbers[label] for _, label in listing]), files
