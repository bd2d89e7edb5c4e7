"""Decodes image files of any kind into squares of RGB bytes."""

import statistics
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

from fcl_ext.training.data.split import empty_images

_LARGEST_OWN_SIDE = 64
# Neither black nor white, so that drawings of either colour stay visible.
_BACKDROP = (128, 128, 128, 255)


def own_side(paths: Sequence[Path]) -> int:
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
