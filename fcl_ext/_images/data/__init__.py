"""Reads a named data set or a folder of images."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from fcl_ext._common.memory import available_bytes
from fcl_ext._images.data import public, synthetic
from fcl_ext._images.data.folder import list_folder
from fcl_ext._images.data.images import empty_images, resized
from fcl_ext._images.data.split import Dataset, Split
from fcl_ext._images.settings import Source

__all__ = ["Dataset", "Split", "fitted", "load"]

# Images that would take more of the free memory stay on the disk, and are decoded as they are used.
_HELD_SHARE = 0.25
_READERS: dict[str, Callable[[Path, int], Dataset]] = {
    "digits": lambda *_: public.digits(),
    "c-curves": lambda *_: synthetic.c_curves(),
    "mnist": lambda root, _: public.mnist(root),
    "cifar10": lambda root, _: public.cifar(root, "CIFAR10"),
    "cifar100": lambda root, _: public.cifar(root, "CIFAR100"),
    "stl10": lambda root, _: public.stl10(root),
    "tiny-imagenet": public.tiny_imagenet,
    "digits-on-flowers": lambda root, n: list_folder(public.unpacked(root, "flower_photos"), n),
}


def load(source: Source, root: Path, channels: int | None = None, most: int = 0) -> Dataset:
    """``channels`` turns colour to grey or back, for an encoder that was trained on the other.

    With ``most`` it gives up to that many training images in a fixed random order, and no others.
    """
    name, side = source.dataset, source.image_size
    data = _READERS[name](root, side) if name in _READERS else list_folder(Path(name), side)
    if most:
        data = data.sample(most).each(Split.decoded)
    elif not len(data.test):
        data = data.held_out()
    if (len(data.train) + len(data.test)) * data.train.numbers < _HELD_SHARE * available_bytes():
        data = data.each(Split.decoded)
    if name == "digits-on-flowers" and source.digits:
        data = synthetic.with_digits(data, public.mnist(root), source.digits)
    if source.validation and not most:
        data = data.held_out()
    if len(data.train.input_shape) == 1:
        return data
    own_channels, own_side, _ = data.train.input_shape
    # Three strided convolutions would leave one pixel of the digits' eight.
    side = side or (16 if name == "digits" else own_side)
    data = data.each(lambda split: fitted(split, channels or own_channels, side))
    if source.digit_channel:
        data = synthetic.with_digit_channel(data, public.mnist(root))
    return synthetic.with_random_bits(data, source.random_bits)


def fitted(split: Split, channels: int, side: int) -> Split:
    if split.input_shape == [channels, side, side]:
        return split
    images = empty_images(len(split), channels, side)
    for start in range(0, len(split), 256):
        images[start : start + 256] = resized(split[start : start + 256].images, channels, side)
    return replace(split, stored=images)
