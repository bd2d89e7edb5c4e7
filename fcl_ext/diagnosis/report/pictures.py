"""Images, their views and the clusters' weights, as small pictures inside the page."""

import base64
import io
from dataclasses import dataclass
from typing import Any

import torch
from matplotlib import colormaps
from matplotlib.colors import to_rgb
from PIL import Image
from torch import Tensor
from torch.nn.functional import interpolate

from fcl_ext._common.figures import ACCENT, DIVERGING
from fcl_ext._images.data.split import UNLABELLED
from fcl_ext._pixels.edges import grown
from fcl_ext.diagnosis.clusters import Cluster
from fcl_ext.diagnosis.examination import Examination
from fcl_ext.diagnosis.marks import Mark
from fcl_ext.diagnosis.palette import palette
from fcl_ext.diagnosis.ties import Tie

_EXAMPLES = 10
_STAMPED_EXAMPLES = 7
_AVERAGED = 200
_LARGEST_SIDE = 96
_STRIP_PIXELS = 96


@dataclass(frozen=True)
class Pictures:
    found: Examination

    def views(self) -> list[dict[str, Any]]:
        """A few images, each as it is and in two views, with the strips of their histograms."""
        shown = self.found.sample.data.train[:_EXAMPLES].pixels.to(self.found.sample.device)
        augment = self.found.sample.augmenter()
        versions = torch.stack([shown, augment(shown), augment(shown)], 1).cpu()
        return [
            {
                "name": self._name(row),
                "versions": [(self._thumbnail(image), self._strip(image)) for image in own],
            }
            for row, own in enumerate(versions)
        ]

    def stamps(self) -> dict[str, Any]:
        """Where they lie, and a few images with and without them."""
        stamps = self.found.stamps
        assert stamps
        shown = self.found.sample.data.train[:_STAMPED_EXAMPLES].pixels
        return {
            "place": _png(_coloured(stamps.spread[None] / stamps.spread.max())),
            "examples": [
                (self._name(row), self._thumbnail(image), self._thumbnail(stamps.erase(image)))
                for row, image in enumerate(shown)
            ],
        }

    def members(self, cluster: Cluster) -> list[tuple[str, str]]:
        """The most typical, with their names."""
        if not self.found.parts[0].is_picture:
            return []
        return self._named(cluster.rows[:_EXAMPLES])

    def tie(self, tie: Tie) -> dict[str, Any]:
        """The class's mean image with the mark outlined, the others' mean, and some of each."""
        split = self.found.sample.data.train
        inside = split.labels == tie.label
        groups = [rows.nonzero()[:, 0] for rows in (inside, ~inside)]
        own, rest = (split[rows[:_AVERAGED]].pixels[:, :3].mean(0) for rows in groups)
        means = [mean if len(mean) == 3 else mean[:1].expand(3, -1, -1) for mean in (own, rest)]
        if isinstance(tie, Mark):
            rim = grown(tie.region[None].float(), max(len(tie.region) // 96, 1))[0].bool()
            means[0] = torch.tensor(to_rgb(ACCENT))[:, None, None].where(rim ^ tie.region, means[0])
        examples = [self._named(rows[:_STAMPED_EXAMPLES]) for rows in groups]
        return {"means": list(map(_png, means)), "examples": examples}

    def _named(self, rows: Tensor) -> list[tuple[str, str]]:
        images = self.found.sample.data.train[rows].pixels
        return list(zip(map(self._thumbnail, images), map(self._name, rows.tolist()), strict=True))

    def weights(self, cluster: Cluster) -> list[dict[str, Any]]:
        """For each part a picture, or shades from -1 to 1. A part fades with its share."""
        drawn = []
        for part, own, share in zip(self.found.parts, cluster.weights, cluster.shares, strict=True):
            shades = own * (share / (max(cluster.shares) or 1) / (own.abs().max().item() or 1))
            if part.is_picture:
                look: dict[str, Any] = {"picture": _png(_coloured(shades))}
            else:
                look = {"cells": list(zip(part.channel_names, shades.tolist(), strict=True))}
            drawn.append({"name": part.name, "share": share, **look})
        return drawn

    def _name(self, row: int) -> str:
        data = self.found.sample.data
        at, label = int(data.train.ids[row]), int(data.train.labels[row])
        if data.files:
            return data.files[at]
        return f"image {at}" + (f", class {data.classes[label]}" if label != UNLABELLED else "")

    def _thumbnail(self, image: Tensor) -> str:
        """Its pictures side by side."""
        if (longest := max(image.shape[1:])) > _LARGEST_SIDE:
            size = [max(side * _LARGEST_SIDE // longest, 1) for side in image.shape[1:]]
            image = interpolate(image[None], size, mode="bilinear", antialias=True)[0]
        pictures = (part.of(image[None])[0] for part in self.found.parts if part.is_picture)
        return _png(torch.cat([picture.expand(3, -1, -1) for picture in pictures], 2))

    def _strip(self, image: Tensor) -> str:
        picture = self.found.parts[0].of(image[None])
        bins = palette(picture.shape[1])
        ends = bins.shares(picture)[0].cumsum(0)
        places = (torch.arange(_STRIP_PIXELS) + 0.5) / _STRIP_PIXELS
        return _png(bins.colours[torch.searchsorted(ends, places)].T[:, None].expand(3, -1, -1))


def _coloured(shades: Tensor) -> Tensor:
    """Colour weights as the colour that they favour, and a single channel's in red and blue."""
    if len(shades) == 3:
        return (1 + shades) / 2
    return torch.from_numpy(colormaps[DIVERGING]((1 + shades[0].numpy()) / 2)).permute(2, 0, 1)[:3]


def _png(image: Tensor) -> str:
    stream = io.BytesIO()
    pixels = (255 * image.clamp(0, 1)).round().byte().permute(1, 2, 0)
    Image.fromarray(pixels.contiguous().numpy()).save(stream, "png")
    return "data:image/png;base64," + base64.b64encode(stream.getvalue()).decode()
