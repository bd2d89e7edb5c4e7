"""The share of a training step that goes to the loss, native against plain PyTorch."""

import argparse
from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor, nn

from benchmarks.loss.rivals import fisher_loss
from benchmarks.timing import RESULTS, machine, markdown_table, time_in_turn
from fcl_ext._common.devices import choose_device
from fcl_ext._images.augment import Augment
from fcl_ext._images.data import Split, load
from fcl_ext._images.settings import DATA_ROOT
from fcl_ext.training.batches import augmented_views, shuffled_batches
from fcl_ext.training.config import Config, resolve
from fcl_ext.training.loop import Stage
from fcl_ext.training.methods import build_method
from fcl_ext.training.world import World

OBJECTIVES = (Config.objective, "margin")
WIDTHS = (32, 128, 512)
VIEWS = (("crop", 1, 28), ("simclr", 3, 32), ("simclr", 3, 96))


class _Criterion(nn.Module):
    def __init__(self, function: Callable[[Tensor, Tensor], Tensor]) -> None:
        super().__init__()
        self.forward = function


def _prepared(config: Config, images: Split, world: World) -> tuple[Stage, Iterator[Tensor]]:
    batches = partial(shuffled_batches, len(images), config.batch_size, config.seed)
    augment = Augment(config.augment, config.min_crop)
    views = augmented_views(images, batches, augment, config, config.seed, world)
    encoder = config.network.build(images.input_shape)
    method = build_method(config, *encoder, config.batch_size, False)
    return Stage(config, method, world, compiled=False), views


def _timed(rivals: dict[str, Callable[[], object]], world: World, rounds: int) -> dict[str, float]:
    def finished(call: Callable[[], object]) -> None:
        call()
        if world.device.type != "cpu":
            torch.accelerator.synchronize()

    return time_in_turn({name: partial(finished, call) for name, call in rivals.items()}, rounds)


def loss_row(objective: str, width: int, world: World) -> list[str]:
    config = resolve(image_size=28, objective=objective, width=width)
    stage, views = _prepared(config, load(config, DATA_ROOT).train, world)
    plain = _Criterion(partial(fisher_loss, objective=objective))
    criteria = {"native": stage.method.criterion, "plain": plain}
    for _ in range(30):
        _, z = stage.update(next(views), config.lr)

    def step(criterion: nn.Module) -> None:
        stage.method.criterion = criterion
        stage.update(next(views), config.lr)

    def loss(criterion: nn.Module) -> None:
        criterion(*z.detach().requires_grad_().chunk(2)).backward()

    rivals = {f"{f.__name__} {n}": partial(f, c) for f in (step, loss) for n, c in criteria.items()}
    seconds = _timed(rivals, world, rounds=9)
    cells = [objective, str(width)]
    for name in criteria:
        whole, part = seconds[f"step {name}"], seconds[f"loss {name}"]
        cells += [f"{1e3 * whole:.1f}", f"{1e3 * part:.2f}", f"{part / whole:.1%}"]
    return cells


def views_row(kind: str, channels: int, side: int, world: World) -> list[str]:
    config = resolve(augment=kind)
    pixels = torch.randint(256, (1024, channels, side, side), dtype=torch.uint8)
    stage, views = _prepared(config, Split.of(pixels, [0] * len(pixels)), world)
    rivals = {"step": lambda: stage.update(next(views), config.lr), "views": lambda: next(views)}
    whole, part = _timed(rivals, world, rounds=5).values()
    shape = f"{channels} × {side} × {side}"
    return [kind, shape, f"{1e3 * whole:.1f}", f"{1e3 * part:.1f}", f"{part / whole:.0%}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    world = World(choose_device(parser.parse_args().device))
    losses = [loss_row(objective, width, world) for objective in OBJECTIVES for width in WIDTHS]
    views = [views_row(*case, world) for case in VIEWS]
    header = [
        f"{name} {part}" for name in ("native", "plain") for part in ("step", "loss", "share")
    ]
    hardware = torch.cuda.get_device_name() if world.device.type == "cuda" else machine()
    text = (
        "# Where a training step's time goes\n\n"
        f"Written by `python -m benchmarks.training.loss_share` on {hardware}. "
        "Times are milliseconds for "
        "128 images and the small encoder. A step is augmentation, forward, backward and Adam.\n\n"
        "## The loss\n\nIts forward and backward on a step's embeddings, with images of 28 × 28 "
        "pixels. Plain is `benchmarks/loss/rivals.py`, not compiled.\n\n"
        f"{markdown_table(['objective', 'd', *header], losses)}\n## The augmentation\n\n"
        f"{markdown_table(['kind', 'images', 'step', 'two views', 'share'], views)}"
    )
    (RESULTS / "loss_share.md").write_text(text, encoding="utf-8")
    print(text)


if __name__ == "__main__":
    main()
