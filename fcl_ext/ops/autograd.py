"""Joins a native forward and backward into a function that is differentiable exactly once.

``torch.library.register_autograd`` would be shorter, but under it ``torch.func.grad`` raises and
``torch.func.jvp`` returns zeros.
"""

from collections.abc import Callable
from typing import Any, NoReturn

import torch
from torch import Tensor
from torch.autograd import Function, forward_ad

_under_torch_func = torch._C._are_functorch_transforms_active


def _refuse(name: str, mode: str) -> NoReturn:
    raise NotImplementedError(
        f"torch.ops.fcl.{name} does not support {mode}; fcl_ext.reference.{name} does"
    )


class _FinalDerivative(Function):
    """Runs a native backward so that differentiating it raises, where it would give zeros."""

    generate_vmap_rule = True

    @staticmethod
    def forward(name: str, backward: Callable[..., Any], *arguments: Any) -> Any:
        return backward(*arguments)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.operator = inputs[0]

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> NoReturn:
        _refuse(ctx.operator, "double backward")

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> NoReturn:
        _refuse(ctx.operator, "forward-mode differentiation")


def differentiable(
    name: str,
    native_forward: Callable[..., Any],
    native_backward: Callable[..., tuple[Tensor, ...]],
    *,
    save_outputs: slice | None = None,
) -> Callable[..., Any]:
    """Returns ``native_forward(first, second, *options)``, differentiable in its two tensors.

    ``native_backward(*grads, first, second, *saved_outputs, *options)`` returns the gradients of
    the leading inputs. The gradient of an output that was not used is None.
    """

    def save(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.save_for_backward(*inputs[:2], *(output[save_outputs] if save_outputs else ()))
        ctx.options = inputs[2:]
        ctx.set_materialize_grads(False)

    class Native(Function):
        # Taking ctx here spares the signature inspection that setup_context costs on every call.
        @staticmethod
        def forward(ctx: Any, *inputs: Any) -> Any:
            outputs = native_forward(*inputs)
            save(ctx, inputs, outputs)
            return outputs

        @staticmethod
        def backward(ctx: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
            arguments = (*grads, *ctx.saved_tensors, *ctx.options)
            if all(grad is None for grad in grads):
                results: tuple[Tensor, ...] = ()
            elif torch.is_grad_enabled() or _under_torch_func() or forward_ad._current_level >= 0:
                results = _FinalDerivative.apply(name, native_backward, *arguments)
            else:
                results = native_backward(*arguments)
            return *results, *(None,) * (2 + len(ctx.options) - len(results))

        @staticmethod
        def jvp(ctx: Any, *tangents: Any) -> NoReturn:
            _refuse(name, "forward-mode differentiation")

    class Transformable(Native):
        generate_vmap_rule = True
        setup_context = staticmethod(save)

        @staticmethod
        def forward(*inputs: Any) -> Any:
            return native_forward(*inputs)

    def apply(*inputs: Any) -> Any:
        return (Transformable if _under_torch_func() else Native).apply(*inputs)

    Native._backward_cls.__name__ = f"{name.title().replace('_', '')}Backward"
    return apply


def may_need_gradient(first: Tensor, second: Tensor) -> bool:
    # A tensor wrapped by torch.func hides whether the one inside requires a gradient.
    wanted = first.requires_grad or second.requires_grad
    return (wanted and torch.is_grad_enabled()) or _under_torch_func()
