"""Joins a fused forward and backward into a differentiable function.

``torch.library.register_autograd`` would be shorter, but under it ``torch.func.grad`` raises and
``torch.func.jvp`` returns zeros.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import Function, forward_ad

_under_torch_func = torch._C._are_functorch_transforms_active

Tensors = Sequence[Tensor]


class _Gradient(Function):
    """Runs a fused backward, and differentiates it as the plain one of the same tensors."""

    generate_vmap_rule = True

    @staticmethod
    def forward(fused: Callable[..., Any], plain: Callable[..., Any], *tensors: Any) -> Any:
        return tuple(fused(*tensors))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.plain = inputs[1]
        ctx.save_for_backward(*inputs[2:])

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        tensors = ctx.saved_tensors
        wanted = {at: tensors[at] for at, needed in enumerate(ctx.needs_input_grad[2:]) if needed}

        def plain(varied: dict[int, Tensor]) -> Any:
            return ctx.plain(*(varied.get(at, each) for at, each in enumerate(tensors)))

        (found,) = torch.func.vjp(plain, wanted)[1](grads)
        return None, None, *(found.get(at) for at in range(len(tensors)))


def differentiable(
    name: str,
    forward: Callable[..., tuple[Tensor, ...]],
    backward: Callable[..., Tensors],
    plain: Callable[..., tuple[Tensor, ...]],
    *,
    results: int = 1,
    save_outputs: slice = slice(0),
) -> Callable[..., Any]:
    """Returns ``apply(options, labels, *inputs)``, which gives the first ``results`` outputs.

    ``forward`` and ``plain`` take ``(inputs, labels, *options)``. ``plain`` is the definition in
    torch's own operators, which serves forward mode and every derivative after the first.
    ``backward(grads, saved_outputs, inputs, labels, *options)`` returns the inputs' gradients; the
    gradient of a result that was not used is None.
    """

    def save(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.options, ctx.count = inputs[0], len(inputs) - 2
        ctx.save_for_backward(*inputs[1:], *output[save_outputs])
        ctx.set_materialize_grads(False)

    def traceable_backward(ctx: Any, grads: Sequence[Tensor | None]) -> Tensors:
        options, end = ctx.options, results + 1 + ctx.count

        def fused(*t: Any) -> Tensors:
            return backward(t[:results], t[end:], t[results + 1 : end], t[results], *options)

        def defined(*t: Any) -> Tensors:
            inputs, labels = t[results + 1 : end], t[results]
            outputs, pull = torch.func.vjp(lambda *x: plain(x, labels, *options), *inputs)[:2]
            pairs = zip(t[:results], outputs, strict=True)
            return pull(tuple(torch.zeros_like(out) if g is None else g for g, out in pairs))

        # Copies, since a backward may overwrite them and the levels of torch.func share them.
        outputs = (each.detach().clone() for each in ctx.saved_tensors[1 + ctx.count :])
        tensors = *grads, *ctx.saved_tensors[: 1 + ctx.count], *outputs
        if forward_ad._current_level >= 0:
            return defined(*tensors)
        return _Gradient.apply(fused, defined, *tensors)

    class Fused(Function):
        # Taking ctx here spares the signature inspection that setup_context costs on every call.
        @staticmethod
        def forward(ctx: Any, *arguments: Any) -> Any:
            outputs = forward(arguments[2:], arguments[1], *arguments[0])
            save(ctx, arguments, outputs)
            return outputs[0] if results == 1 else outputs

        @staticmethod
        def backward(ctx: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
            grads, end = grads[:results], 1 + ctx.count
            if grads[0] is None and grads[-1] is None:
                return (None,) * (1 + end)
            if torch.is_grad_enabled() or _under_torch_func() or forward_ad._current_level >= 0:
                return None, None, *traceable_backward(ctx, grads)
            saved = ctx.saved_tensors
            return None, None, *backward(grads, saved[end:], saved[1:end], saved[0], *ctx.options)

    class Transformable(Fused):
        generate_vmap_rule = True
        setup_context = staticmethod(save)

        @staticmethod
        def forward(options: Any, labels: Tensor | None, *inputs: Tensor) -> Any:
            return forward(inputs, labels, *options)

    def apply(options: tuple[Any, ...], labels: Tensor | None, *inputs: Tensor) -> Any:
        if forward_ad._current_level >= 0:
            outputs = plain(inputs, labels, *options)
        elif _under_torch_func():
            outputs = Transformable.apply(_Options(options), labels, *inputs)
        else:
            return Fused.apply(options, labels, *inputs)
        return outputs[0] if results == 1 else outputs

    Fused._backward_cls.__name__ = f"{name.title().replace('_', '')}Backward"
    return apply


class _Options:
    """Keeps torch.func from looking into a tuple."""

    def __init__(self, values: tuple[Any, ...]) -> None:
        self.values = values

    def __iter__(self) -> Any:
        return iter(self.values)


def may_need_gradient(inputs: Tensors) -> bool:
    # A tensor wrapped by torch.func hides whether the one inside requires a gradient.
    wanted = torch.is_grad_enabled() and torch._C._any_requires_grad(*inputs)
    return wanted or _under_torch_func()


def may_overwrite(saved: Tensor, grad: Tensor) -> bool:
    """Whether this backward is the last to read a saved tensor, and nothing traces or maps it."""
    return not (
        torch.compiler.is_compiling()
        or torch._C._autograd._get_current_graph_task_keep_graph()
        or torch._C._dispatch_isTensorSubclassLike(saved)
        or torch._C._dispatch_isTensorSubclassLike(grad)
    )
