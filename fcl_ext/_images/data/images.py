"""Image files of any kind, decoded into squares of RGB bytes when they are needed."""

import statistics
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from PIL import ExifTags, Image, ImageOps
from PIL.JpegImagePlugin import JpegImageFile
from torch import Tensor
from torch.nn.functional import interpolate

from fcl_ext._common.memory import require_memory

LARGEST_OWN_SIDE = 64
# Neither black nor white, so that drawings of either colour stay visible.
_BACKDROP = (128, 128, 128, 255)


@dataclass(frozen=True)
class ImageFiles:
    """Stands for the bytes ``[N, 3, side, side]`` of the images' central squares."""

    paths: np.ndarray
    side: int

    @property
    def shape(self) -> torch.Size:
        return torch.Size((len(self.paths), 3, self.side, self.side))

    def __getitem__(self, rows: Tensor | slice) -> "ImageFiles":
        return ImageFiles(self.paths[rows if isinstance(rows, slice) else rows.numpy()], self.side)

    def read(self) -> Tensor:
        images, side = empty_images(len(self.paths), 3, self.side), self.side
        pixels = images.permute(0, 2, 3, 1).numpy()

        def read(row: int) -> None:
            with opened(self.paths[row]) as image:
                pixels[row] = decoded(image, side)

        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            list(pool.map(read, range(len(images))))
        return images


def empty_images(rows: int, channels: int, side: int) -> Tensor:
    """Room for images, or a refusal before any is decoded. Splitting them takes a second copy."""
    job = f"holding {rows:,} images of {side} × {side} pixels"
    require_memory(2 * rows * channels * side * side, job, "give a smaller --image-size")
    return torch.empty(rows, channels, side, side, dtype=torch.uint8)


def resized(images: Tensor, channels: int, side: int) -> Tensor:
    """Bytes of that size, turned grey or repeated to have that many channels."""
    images = images.float() * (255 if images.is_floating_point() else 1)
    images = images.mean(1, keepdim=True) if channels == 1 else images
    images = interpolate(images, side, mode="bilinear", antialias=True)
    return images.round_().byte().expand(-1, channels, -1, -1)


def own_side(paths: Sequence[Path]) -> int:
    sides = []
    for path in paths[:: len(paths) // 100 + 1]:
        # A damaged file is reported when it is needed.
        with suppress(ValueError), opened(path) as image:
            sides.append(min(image.size))
    return min(statistics.median_low(sides or [1]), LARGEST_OWN_SIDE)


@contextmanager
def opened(path: Path) -> Iterator[Image.Image]:
    try:
        with path.open("rb") as file:
            # Image.open refuses a phone's 200 megapixels, of which a draft decodes a 64th.
            yield (JpegImageFile if file.peek().startswith(b"\xff\xd8") else Image.open)(file)
    except Exception as error:
        # Pillow reports damage as anything from a SyntaxError to a TypeError.
        raise ValueError(f"cannot read the image {path}: {error}") from error


def decoded(image: Image.Image, side: int) -> Image.Image:
    """The upright central square of a file's image, which it uses up."""
    # JPEG can decode at a fraction of its size, which is far quicker for photographs.
    image.draft(None, (2 * side, 2 * side))
    return square(_upright(image), side)


def _upright(image: Image.Image) -> Image.Image:
    # Pillow writes all tags anew as it turns an image, and fails on any of an unusual type.
    image.load()
    tags = image.getexif()
    for tag in set(tags) - {ExifTags.Base.Orientation}:
        del tags[tag]
    ImageOps.exif_transpose(image, in_place=True)
    return image


def square(image: Image.Image, side: int) -> Image.Image:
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
    return ImageOps.fit(image.convert("RGB"), (side, side))
