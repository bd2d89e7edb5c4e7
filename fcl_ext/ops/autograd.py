"""Joins a fused forward and backward into a differentiable function.

``torch.library.register_autograd`` would be shorter, but under it ``torch.func.grad`` raises and
``torch.func.jvp`` returns zeros.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.autograd import Function

from fcl_ext._common.precision import full_precision
from fcl_ext.ops.modes import has_tangent, under_torch_func

Tensors = Sequence[Tensor]


class Operation:
    """One call of an operator. A subclass holds its options, and ``apply`` takes its tensors.

    Each method takes the same inputs, of which the first ``constants`` get no gradient and may be
    None.
    """

    constants: ClassVar[int] = 0
    # Which of forward's outputs the caller gets, and which the backward does.
    results: ClassVar[int] = 1
    kept: ClassVar[slice] = slice(0)
    _fused: ClassVar[Any]

    def __init_subclass__(cls) -> None:
        # A class of its own gives the operator's name to its nodes in the graph.
        cls._fused = type(cls.__name__.lstrip("_"), (_Fused,), {})

    def forward(self, inputs: Any) -> Tensors:
        raise NotImplementedError

    def backward(self, grads: Any, inputs: Any, kept: Tensors) -> Tensors:
        """The inputs' gradients. In ``grads``, that of a result that was not used is None."""
        raise NotImplementedError

    def backward_in_place(self, grads: Any, inputs: Any, kept: Tensors) -> Tensors:
        """As ``backward``, where no derivative of it and no level of torch.func needs ``kept``."""
        return self.backward(grads, inputs, kept)

    def plain(self, inputs: Any, kept: Tensors = ()) -> Tensors:
        """The results by torch's own operators, for forward mode and the higher derivatives."""
        raise NotImplementedError

    def plain_backward(self, grads: Any, inputs: Any, kept: Tensors) -> Tensors:
        def plain(*varied: Tensor) -> Tensors:
            return tuple(self.plain((*inputs[: self.constants], *varied), kept))

        with full_precision(inputs[-1].device):
            outputs, pull = torch.func.vjp(plain, *inputs[self.constants :])[:2]
            pairs = zip(grads, outputs, strict=True)
            return pull(
                tuple(torch.zeros_like(out) if grad is None else grad for grad, out in pairs)
            )

    def apply(self, *inputs: Any) -> Any:
        if has_tangent(inputs):
            with full_precision(inputs[-1].device):
                outputs = self.plain(inputs)
        elif under_torch_func():
            outputs = _Transformable.apply(self, *inputs)
        else:
            return self._fused.apply(self, *inputs)
        return outputs[0] if self.results == 1 else outputs


def _save(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
    ctx.operation, ctx.count = inputs[0], len(inputs) - 1
    ctx.save_for_backward(*inputs[1:], *output[ctx.operation.kept])
    ctx.set_materialize_grads(False)


def _gradients(ctx: Any, grads: Sequence[Tensor | None], traced: bool) -> tuple[Any, ...]:
    operation, count = ctx.operation, ctx.count
    grads = grads[: operation.results]
    if grads[0] is None and grads[-1] is None:
        return (None,) * (1 + count)
    saved = ctx.saved_tensors
    inputs, kept = saved[:count], saved[count:]
    if has_tangent(grads):
        found = operation.plain_backward(grads, inputs, kept)
    elif traced:
        kept = [each.detach() for each in kept]
        found = _Gradient.apply(_Backward(operation, count), *grads, *inputs, *kept)
    else:
        found = operation.backward_in_place(grads, inputs, kept)
    return *(None,) * (1 + operation.constants), *found


class _Fused(Function):
    # Taking ctx here spares the signature inspection that setup_context costs on every call.
    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> Any:
        outputs = arguments[0].forward(arguments[1:])
        _save(ctx, arguments, outputs)
        return outputs[0] if arguments[0].results == 1 else outputs

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> Any:
        return _gradients(ctx, grads, traced=torch.is_grad_enabled() or under_torch_func())


class _Transformable(Function):
    generate_vmap_rule = True
    setup_context = staticmethod(_save)

    @staticmethod
    def forward(operation: Operation, *inputs: Tensor | None) -> Any:
        return operation.forward(inputs)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> Any:
        return _gradients(ctx, grads, traced=True)


@dataclass
class _Backward:
    """An operation's backward on one flat run of tensors, which is what a Function can see."""

    operation: Operation
    inputs: int

    def split(self, tensors: Sequence[Any]) -> list[tuple[Any, ...]]:
        """Into grads, inputs and kept."""
        rest = iter(tensors)
        return [tuple(islice(rest, size)) for size in (self.operation.results, self.inputs, None)]


class _Gradient(Function):
    """Runs a fused backward, and differentiates it as the plain one of the same tensors."""

    generate_vmap_rule = True

    @staticmethod
    def forward(step: _Backward, *tensors: Any) -> Any:
        return tuple(step.operation.backward(*step.split(tensors)))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.step = inputs[0]
        ctx.save_for_backward(*inputs[1:])

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        tensors = dict(enumerate(ctx.saved_tensors))
        wanted = {at: each for at, each in tensors.items() if ctx.needs_input_grad[1 + at]}

        def plain(varied: dict[int, Tensor]) -> Tensors:
            return ctx.step.operation.plain_backward(*ctx.step.split((tensors | varied).values()))

        with full_precision(grads[0].device):
            (found,) = torch.func.vjp(plain, wanted)[1](grads)
        return None, *map(found.get, tensors)
