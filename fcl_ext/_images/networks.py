"""The networks whose features are trained and scored."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn

from fcl_ext._images.pretrained import Pretrained

UNTRAINED = ("small", "resnet18", "resnet50", "linear")
_CHANNELS = (16, 32, 64)
_FEATURES = 128


class _FlattenPixels(nn.Module):
    """Flattens in channels-last order, which copies nothing in either direction."""

    def forward(self, maps: Tensor) -> Tensor:
        return maps.permute(0, 2, 3, 1).flatten(1)


@dataclass(frozen=True)
class Network:
    """An encoder's name, the ``width`` of the linear one, and the seed of untrained weights."""

    encoder: str = "small"
    width: int = 128
    seed: int = 0

    def build(
        self, shape: Sequence[int], pretrained: Pretrained | None = None
    ) -> tuple[nn.Module, int]:
        """The encoder that a run on such inputs starts from, and its number of features.

        It seeds the CPU's generator, from which a run then draws the weights of its heads.
        """
        torch.default_generator.manual_seed(self.seed)
        if self.encoder == "linear":
            return nn.Sequential(nn.Flatten(), nn.Linear(math.prod(shape), self.width)), self.width
        own = _small if self.encoder == "small" else partial(_resnet, self.encoder)
        encoder, features = pretrained.build() if pretrained else own(*shape[:2])
        return encoder.to(memory_format=torch.channels_last), features


def _small(channels: int, side: int) -> tuple[nn.Module, int]:
    layers: list[nn.Module] = []
    for width in _CHANNELS:
        convolution = nn.Conv2d(channels, width, 3, stride=2, padding=1, bias=False)
        layers += [convolution, nn.BatchNorm2d(width), nn.ReLU(inplace=True)]
        channels, side = width, (side + 1) // 2
    dense = nn.Linear(channels * side * side, _FEATURES, bias=False)
    layers += [_FlattenPixels(), dense, nn.BatchNorm1d(_FEATURES), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers), _FEATURES


def _resnet(name: str, channels: int, side: int) -> tuple[nn.Module, int]:
    from torchvision.models import get_model

    network = get_model(name)
    if side <= 64:
        # ImageNet's stem would throw away most of a small image, so SimCLR replaces it.
        network.conv1 = nn.Conv2d(channels, 64, 3, padding=1, bias=False)
        network.maxpool = nn.Identity()
    else:
        network.conv1 = nn.Conv2d(channels, 64, 7, stride=2, padding=3, bias=False)
    features, network.fc = network.fc.in_features, nn.Identity()
    return network, features
