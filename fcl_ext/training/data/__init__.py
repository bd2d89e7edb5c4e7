"""Turns a run's settings into its data."""

from dataclasses import replace
from pathlib import Path

import torch
from torch.nn.functional import interpolate

from fcl_ext.training.config import Config
from fcl_ext.training.data import public, synthetic
from fcl_ext.training.data.folder import load_folder, sample_folder
from fcl_ext.training.data.split import Dataset, Split, empty_images

__all__ = ["Dataset", "Split", "load"]

# Three strided convolutions would leave one pixel of the digits' eight.
_DIGITS_SIDE = 16


def load(config: Config, root: Path, channels: int | None = None, most: int = 0) -> Dataset:
    """``channels`` turns colour to grey or back, for an encoder that was trained on the other.

    With ``most`` it gives up to that many training images in a fixed random order, and no others.
    """
    data = _read(config, root, most)
    if most:
        rows = torch.randperm(len(data.train), generator=torch.Generator().manual_seed(0))
        data = replace(data, train=data.train[rows[:most]], test=data.test[:0])
    elif config.validation:
        train, held = data.train.hold_out()
        data = replace(data, train=train, test=held)
    if data.train.images.dim() == 2:
        return data
    own_channels, own_side = data.train.images.shape[1:3]
    side = config.image_size or (_DIGITS_SIDE if config.dataset == "digits" else own_side)
    train, test = (_fitted(s, channels or own_channels, side) for s in (data.train, data.test))
    data = replace(data, train=train, test=test)
    if config.digit_channel:
        data = synthetic.with_digit_channel(data, public.mnist(root))
    return synthetic.with_random_bits(data, config.random_bits)


def _read(config: Config, root: Path, most: int) -> Dataset:
    def photos(folder: Path) -> Dataset:
        side = config.image_size
        return sample_folder(folder, side, most) if most else load_folder(folder, side)

    name = config.dataset
    if name == "digits":
        return public.digits()
    if name == "c-curves":
        return synthetic.c_curves()
    if name == "mnist":
        return public.mnist(root)
    if name in ("cifar10", "cifar100"):
        return public.cifar(root, name)
    if name == "stl10":
        return public.stl10(root)
    if name == "tiny-imagenet":
        if most:
            return photos(public.unpacked(root, "tiny-imagenet-200"))
        return public.tiny_imagenet(root, config.image_size)
    if name == "digits-on-flowers":
        flowers = photos(public.unpacked(root, "flower_photos"))
        if config.digits == 0:
            return flowers
        return synthetic.with_digits(flowers, public.mnist(root), config.digits)
    folder = Path(name)
    if not folder.is_dir():
        raise ValueError(f"the folder of images {folder} does not exist")
    return photos(folder)


def _fitted(split: Split, channels: int, side: int) -> Split:
    if split.images.shape[1:] == (channels, side, side):
        return split
    images = empty_images(len(split), channels, side)
    for start in range(0, len(split), 256):
        chunk = split.images[start : start + 256].float()
        if channels == 1:
            chunk = chunk.mean(1, keepdim=True)
        chunk = interpolate(chunk, side, mode="bilinear", antialias=True)
        images[start : start + 256] = chunk.round_()
    return replace(split, images=images)
