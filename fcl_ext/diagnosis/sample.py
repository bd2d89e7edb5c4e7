"""The images that a diagnosis looks at: few enough that the data's size does not matter."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fcl_ext.training import checkpoint
from fcl_ext.training.checkpoint import Checkpoint
from fcl_ext.training.config import DATA_ROOT, Config, flag, resolve
from fcl_ext.training.data import Dataset, load
from fcl_ext.training.scoring import data_for

_USUAL, _COSTLY = 2048, 512
_LARGEST_CHEAP_SIDE = 64
_SETTINGS_OF_SHAPE = ("random_bits", "digit_channel", "image_size")


@dataclass(frozen=True)
class Sample:
    """``data`` holds up to ``size`` training images in random order."""

    config: Config
    data: Dataset
    size: int
    stored: Checkpoint | None = None

    def __post_init__(self) -> None:
        if len(self.data.train) < 2:
            raise ValueError("telling images apart takes at least 2, but there is only 1")


def of_data(
    preset: str | None, given: dict[str, Any], root: Path | None, size: int | None
) -> Sample:
    config = resolve(preset, **given)
    size = size or (_COSTLY if config.image_size > _LARGEST_CHEAP_SIDE else _USUAL)
    return Sample(config, load(config, root or DATA_ROOT, most=size), size)


def of_run(path: Path, given: dict[str, Any], root: Path | None, size: int | None) -> Sample:
    if path.is_dir() and not (path / checkpoint.NAME).exists():
        raise ValueError(
            f"{path} holds no {checkpoint.NAME}. If it is a folder of images, give it as --dataset."
        )
    stored = Checkpoint.load(path)
    side = stored.input_shape[-1] if len(stored.input_shape) == 3 else 0
    for name in given.keys() & _SETTINGS_OF_SHAPE:
        own = getattr(stored.config, name)
        if given[name] not in (own, side if name == "image_size" else own):
            raise ValueError(
                f"{flag(name)} cannot differ from the run's: its encoder is built for it"
            )
    changes = {name: value for name, value in given.items() if name not in _SETTINGS_OF_SHAPE}
    costly = side > _LARGEST_CHEAP_SIDE or stored.config.encoder.startswith("resnet")
    size = size or (_COSTLY if costly else _USUAL)
    return Sample(*data_for(stored, root, size, **changes), size, stored)
