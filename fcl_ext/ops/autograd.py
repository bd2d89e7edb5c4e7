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
    first_output_only: bool = False,
) -> Callable[..., Any]:
    """Returns ``native_forward(first, second, *options)``, differentiable in its two tensors.

    ``native_backward(*grads, first, second, *saved_outputs, *options)`` returns the gradients of
    the leading inputs. The gradient of an output that was not used is None. With
    ``first_output_only``, the other outputs serve only the backward, and have no gradients.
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
            return outputs[0] if first_output_only else outputs

        @staticmethod
        def backward(ctx: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
            if first_output_only:
                grads = grads[:1]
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
        if not _under_torch_func():
            return Native.apply(*inputs)
        outputs = Transformable.apply(*inputs)
        return outputs[0] if first_output_only else outputs

    Native._backward_cls.__name__ = f"{name.title().replace('_', '')}Backward"
    return apply


def may_need_gradient(first: Tensor, second: Tensor) -> bool:
    # A tensor wrapped by torch.func hides whether the one inside requires a gradient.
    wanted = first.requires_grad or second.requires_grad
    return (wanted and torch.is_grad_enabled()) or _under_torch_func()


def may_overwrite(saved: Tensor, grad: Tensor) -> bool:
    """Whether this backward is the last to read a saved tensor, and nothing traces or maps it."""
    return not (
        torch.compiler.is_compiling()
        or torch._C._autograd._get_current_graph_task_keep_graph()
        or torch._C._dispatch_isTensorSubclassLike(saved)
        or torch._C._dispatch_isTensorSubclassLike(grad)
    )
