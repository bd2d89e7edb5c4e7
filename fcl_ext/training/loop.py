"""One stage of training: a method, its optimiser, and the steps between them."""

import math
from collections.abc import Callable, Iterator
from importlib import import_module
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel

from fcl_ext._common.memory import require_memory
from fcl_ext.monitor import scores_of
from fcl_ext.training.config import Config
from fcl_ext.training.methods import Method
from fcl_ext.training.world import World

_RECORDS = 20
_SINGULAR_SCATTER = "S_W + reg * I is singular"
_SMALLER = "lower --batch-size or --image-size"


class Step(NamedTuple):
    """The loss is still on the device. Only a few steps have a ``record`` in the history."""

    loss: Tensor
    rate: float
    record: dict[str, Any] | None


def learning_rate(config: Config, step: int, steps: int, per_epoch: int) -> float:
    warmup = min(config.warmup_epochs * per_epoch, steps)
    if step < warmup:
        return config.lr * (step + 1) / warmup
    done = (step - warmup) / (steps - warmup)
    share = 1 - done if config.schedule == "linear" else (1 + math.cos(math.pi * done)) / 2
    return config.lr * share


def check_memory(config: Config, method: Method, shape: list[int], rows: int) -> None:
    """Refuses a step whose saved activations, counted on one input, would not fit on the CPU."""
    saved: list[Tensor] = []
    with torch.autograd.graph.saved_tensors_hooks(saved.append, lambda packed: packed):
        method.encoder.eval()(torch.zeros(1, *shape))
    numbers = sum({each.data_ptr(): each.numel() for each in saved if each.grad_fn}.values())
    needed = numbers * getattr(torch, config.precision).itemsize * rows * config.views
    require_memory(needed, "a training step", _SMALLER)


class Stage:
    def __init__(self, config: Config, method: Method, world: World, compiled: bool) -> None:
        self.config, self.device = config, world.device
        if world.size > 1 and self.device.type != "cpu":
            # torch's own would drop the activations that timm fuses into its batch norms.
            import_module("timm.layers").convert_sync_batchnorm(method)
        self.method = method.to(self.device).train()
        self.forward: Callable[[Tensor], tuple[Tensor, Tensor]] = self.method
        if world.size > 1:
            self.forward = DistributedDataParallel(self.method)
        if compiled:
            self.forward = torch.compile(self.forward)
        self.optimizer = _optimizer(config, self.method)
        self.scaler = torch.amp.GradScaler(self.device.type, enabled=config.precision == "float16")
        self.step = 0
        self.history: list[dict[str, Any]] = []

    def update(self, views: Tensor, rate: float) -> tuple[Tensor, Tensor]:
        """One step, which reads nothing back from the device."""
        for group in self.optimizer.param_groups:
            group["lr"] = rate
        dtype = getattr(torch, self.config.precision)
        with torch.autocast(self.device.type, dtype, enabled=dtype != torch.float32):
            loss, z = self.forward(views)
        self.optimizer.zero_grad()
        self.scaler.scale(loss).backward()
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.method.after_step()
        self.step += 1
        return loss.detach(), z

    def run(self, views: Iterator[Tensor], steps: int, per_epoch: int) -> Iterator[Step]:
        """Trains up to ``steps``, and pauses after each, when its state can be saved."""
        while self.step < steps:
            rate = learning_rate(self.config, self.step, steps, per_epoch)
            try:
                loss, z = self.update(next(views), rate)
            except RuntimeError as error:
                # Settings cause these failures. Any other is a fault, and keeps its traceback.
                if isinstance(error, torch.OutOfMemoryError) or "allocate memory" in str(error):
                    raise ValueError(f"a training step ran out of memory; {_SMALLER}") from error
                if isinstance(error, torch.linalg.LinAlgError) or _SINGULAR_SCATTER in str(error):
                    raise ValueError(f"step {self.step + 1} failed: {error}") from error
                raise
            is_recorded = self.step == 1 or self.step * _RECORDS % steps < _RECORDS
            yield Step(loss, rate, self._record(loss, z) if is_recorded else None)

    def _record(self, loss: Tensor, z: Tensor) -> dict[str, Any] | None:
        self._check_weights()
        # Of two views and at the operator's defaults, so that the spectra of all runs compare.
        spectrum = torch.ops.fcl.fisher_spectrum(*z.chunk(self.config.views)[:2])
        # A step whose half-precision pass overflowed was skipped, and JSON has no NaN.
        if not (loss.isfinite() and spectrum.isfinite().all()):
            return None
        record = {"step": self.step, "loss": loss.item(), "spectrum": spectrum.tolist()}
        self.history.append(record | {"monitor": scores_of([z.chunk(self.config.views)])})
        return self.history[-1]

    def _check_weights(self) -> None:
        if not all(weights.isfinite().all() for weights in self.method.parameters()):
            raise ValueError(
                f"training diverged: weights are not finite at step {self.step}. "
                "A lower --lr, or with fcl a higher --reg, may help."
            )

    def state_dict(self) -> dict[str, Any]:
        self._check_weights()
        parts = {name: part.state_dict() for name, part in self._parts().items()}
        return {"step": self.step, "history": self.history, **parts}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.step, self.history = state["step"], list(state["history"])
        for name, part in self._parts().items():
            part.load_state_dict(state[name])

    def _parts(self) -> dict[str, Any]:
        return {"method": self.method, "optimizer": self.optimizer, "scaler": self.scaler}


def _optimizer(config: Config, method: Method) -> torch.optim.Optimizer:
    weights = [weight for weight in method.parameters() if weight.requires_grad]
    if config.optimizer == "adam":
        return torch.optim.Adam(weights, config.lr, weight_decay=config.weight_decay, fused=True)
    return torch.optim.SGD(weights, config.lr, 0.9, weight_decay=config.weight_decay)
