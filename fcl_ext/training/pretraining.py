"""Trains an encoder from its settings, or goes on from its checkpoint."""

import sys
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

from tqdm import tqdm

from fcl_ext._images.data import Dataset
from fcl_ext.training.checkpoint import Checkpoint
from fcl_ext.training.config import Config
from fcl_ext.training.loop import Stage, Step, check_memory
from fcl_ext.training.plan import Plan, State
from fcl_ext.training.world import World


@dataclass(frozen=True)
class Runtime:
    """How a run is carried out, which may change when it resumes."""

    world: World
    data_root: Path
    compiled: bool = False
    checkpoint_seconds: float = 60
    watch: Callable[[Step], None] | None = None


class Length(NamedTuple):
    batch_size: int
    per_epoch: int
    steps: int


def pretrain(
    config: Config,
    data: Dataset,
    runtime: Runtime,
    save: Callable[[Checkpoint], None],
    stored: Checkpoint | None = None,
    found: dict[str, Any] | None = None,
) -> Checkpoint:
    """The first process calls ``save`` at the start, now and then, and at the end.

    It is a plain run unless ``config.robust``. ``found`` is the check's result, to be stored.
    """
    world, shape, fingerprint = runtime.world, data.train.input_shape, data.fingerprint()
    if stored and stored.stages and stored.data_fingerprint != fingerprint:
        raise ValueError("the training images have changed since the run began: it cannot resume")
    if len(set(world.ranks.gather(fingerprint))) > 1:
        raise ValueError("the processes have read different training images")
    size, per_epoch, steps = length_of(config, len(data.train), world)
    states = list(stored.stages) if stored else []
    start = time.monotonic() - (stored.seconds if stored else 0)
    pretrained = stored.pretrained if stored else None
    plan = Plan(config, data.train, size, world, states, pretrained)

    def checkpoint(index: int, stage: Stage, extra: State) -> Checkpoint:
        states[index:] = [stage.state_dict() | extra]
        root, seconds = str(runtime.data_root), time.monotonic() - start
        state = Checkpoint(
            asdict(config), root, fingerprint, shape, list(states), seconds, pretrained, found
        )
        if world.leads:
            save(state)
        return state

    lengths = plan.lengths(steps)
    with _progress(config.method, stored.steps if stored else 0, steps, world) as bar:
        for index in range(max(len(states) - 1, 0), len(lengths)):
            method, views, extra = plan.prepare(index)
            if world.device.type == "cpu" and steps:
                check_memory(config, method, shape, size // world.size)
            stage = Stage(config, method, world, runtime.compiled)
            if index < len(states):
                stage.load_state_dict(states[index])
            saved = checkpoint(index, stage, extra)
            for step in stage.run(views(stage.step), lengths[index], per_epoch):
                if runtime.watch:
                    runtime.watch(step)
                if step.record:
                    bar.set_postfix(loss=step.record["loss"], refresh=False)
                bar.update()
                due = time.monotonic() - start - saved.seconds >= runtime.checkpoint_seconds
                if stage.step == lengths[index] or (world.leads and due):
                    saved = checkpoint(index, stage, extra)
    return saved


def length_of(config: Config, rows: int, world: World) -> Length:
    least = 2 * world.size
    if config.batch_size % world.size or config.batch_size < least:
        raise ValueError(
            f"--batch-size must be a multiple of the {world.size} processes and give each at "
            f"least 2 images, but got {config.batch_size}"
        )
    if rows < least:
        raise ValueError(f"training needs at least {least} images, but got {rows}")
    size = min(config.batch_size, rows - rows % world.size)
    return Length(size, rows // size, config.steps or config.epochs * (rows // size))


def _progress(name: str, done: int, steps: int, world: World) -> tqdm:
    # In a log file every refresh stays.
    interval = 0.2 if sys.stderr.isatty() else 5
    quiet = not world.leads or done == steps
    return tqdm(
        desc=name, initial=done, total=steps, unit="step", mininterval=interval, disable=quiet
    )
