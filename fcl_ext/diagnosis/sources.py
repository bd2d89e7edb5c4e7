"""A random sample of a user's tensor or ``Dataset``, with its labels."""

from collections.abc import Iterable, Mapping, Sized
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.utils.data import DataLoader, IterableDataset

from fcl_ext._common.memory import require_memory
from fcl_ext._images.data.images import LARGEST_OWN_SIDE, square
from fcl_ext._images.data.split import UNLABELLED, Dataset, Split, random_rows


def read_items(source: Any, labels: Iterable[Any] | None, most: int, side: int) -> Dataset:
    """Reads only the items that it takes. PIL images become squares of that side."""
    if isinstance(source, DataLoader | IterableDataset) or not isinstance(source, Sized):
        raise ValueError(
            "images must be a tensor, a Dataset with a length and an index, or a folder, but got "
            f"a {type(source).__name__}"
        )
    if len(source) < 2:
        raise ValueError(f"telling images apart takes at least 2, but got {len(source)}")
    given = None if labels is None else list(labels)
    if given is not None and len(given) != len(source):
        raise ValueError(f"there are {len(source):,} images, but {len(given):,} labels")
    rows, own, images = random_rows(len(source), most), [], torch.empty(0)
    for at, row in enumerate(rows.tolist()):
        image, label = _image_and_label(source[row])  # type: ignore[index]
        if isinstance(image, Image.Image):
            side = side or min(*image.size, LARGEST_OWN_SIDE)
            image = np.array(square(image, side)).transpose(2, 0, 1)
        image = _tensor(image, row)
        if not at:
            require_memory(len(rows) * image.nbytes, "the sample", "give a smaller sample")
            images = image.new_empty(len(rows), *image.shape)
        if (image.shape, image.dtype) != (images.shape[1:], images.dtype):
            raise ValueError(
                f"the images must have one shape and type, but image {row} is {list(image.shape)} "
                f"of {image.dtype} and image {rows[0]} is {list(images.shape[1:])} of "
                f"{images.dtype}"
            )
        images[at] = image
        own.append(_label(label if given is None else given[row], refuse=given is not None))
    classes = sorted(set(own) - {None}, key=lambda name: (isinstance(name, str), name))
    numbers = {None: UNLABELLED} | {name: number for number, name in enumerate(classes)}
    names = getattr(source, "classes", ()) if given is None else ()
    if all(isinstance(number, int) and 0 <= number < len(names) for number in classes):
        classes = [str(names[number]) for number in classes]
    split = Split.of(images, [numbers[label] for label in own])
    split.ids.copy_(rows)
    return Dataset(split, split[:0], classes)


def _image_and_label(item: Any) -> tuple[Any, Any]:
    if isinstance(item, Mapping) and "image" in item:
        return item["image"], item.get("label")
    if isinstance(item, tuple | list) and item:
        return item[0], item[1] if len(item) > 1 else None
    return item, None


def _tensor(image: Any, row: int) -> Tensor:
    if not isinstance(image, Tensor | np.ndarray):
        raise ValueError(
            f"an image must be a tensor, an array or a PIL image, but got a {type(image).__name__}"
        )
    pixels = image.detach().cpu() if isinstance(image, Tensor) else torch.from_numpy(image.copy())
    pixels = pixels[None] if pixels.dim() == 2 else pixels
    if pixels.dim() != 3 or len(pixels) not in (1, 3) or not pixels.numel():
        raise ValueError(
            "an image must be [channels, height, width] with 1 or 3 channels first, but got "
            f"{list(image.shape)}"
        )
    if pixels.dtype != torch.uint8 and not (pixels := pixels.float()).isfinite().all():
        raise ValueError(f"image {row} holds NaN or infinity")
    return pixels


def _label(value: Any, refuse: bool) -> Any:
    """A plain value, or None. A data set's second item may be no class, such as a mask."""
    if isinstance(value, Tensor | np.ndarray | np.generic) and np.prod(value.shape) == 1:
        value = value.item()
    if isinstance(value, float):
        if value.is_integer():
            return int(value)
        value = None if np.isnan(value) else value
    if value is None or isinstance(value, int | str):
        return value
    if refuse:
        raise ValueError(f"a label must be one whole number or a text, but got {value!r}")
    return None
