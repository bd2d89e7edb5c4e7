"""Declares public operators, and teaches vmap and the compiler about the private ones."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor

Kernel = TypeVar("Kernel", bound=Callable[..., Any])

LIBRARY = torch.library.Library("fcl", "FRAGMENT")


def public_operator(schema: str) -> Callable[[Kernel], Kernel]:
    """Defines ``fcl::<schema>`` as the decorated function of private operators.

    The dispatcher leaves out arguments that equal their defaults, so the function repeats them.
    """

    def register(kernel: Kernel) -> Kernel:
        name = LIBRARY.define(schema, tags=(torch.Tag.pt2_compliant_tag,))
        LIBRARY.impl(name, kernel, "CompositeImplicitAutograd")
        # torch.func must meet the kernel's autograd.Function before it unwraps any tensor.
        LIBRARY.impl(name, kernel, "FuncTorchDynamicLayerFrontMode")
        return kernel

    return register


def private_operator(name: str, shared: int | None = None) -> Callable[[Kernel], Kernel]:
    """Takes the decorated function as ``fcl::<name>``'s shapes, and adds a vmap rule.

    Every tensor has leading batch dimensions, except the argument at position ``shared``.
    """
    operator = getattr(torch.ops.fcl, name).default

    def batch_first(argument: Any, dim: int | None, size: int) -> Any:
        if not isinstance(argument, Tensor):
            return argument
        return argument.expand(size, *argument.shape) if dim is None else argument.movedim(dim, 0)

    def vmap_rule(info: Any, dims: tuple[int | None, ...], *arguments: Any) -> tuple[Any, int]:
        batched = [
            batch_first(*pair, info.batch_size) for pair in zip(arguments, dims, strict=True)
        ]
        if shared is not None and dims[shared] is not None:
            return _one_at_a_time(operator, batched, info.batch_size), 0
        if shared is not None:
            batched[shared] = arguments[shared]
        return operator(*batched), 0

    def register(shapes: Kernel) -> Kernel:
        torch.library.register_fake(operator, shapes, lib=LIBRARY)
        torch.library.register_vmap(operator, vmap_rule, lib=LIBRARY)
        return shapes

    return register


def _one_at_a_time(operator: Callable[..., Any], arguments: list[Any], size: int) -> Any:
    results = [
        operator(*(each[index] if isinstance(each, Tensor) else each for each in arguments))
        for index in range(size)
    ]
    if isinstance(results[0], Tensor):
        return torch.stack(results)
    return tuple(torch.stack(parts) for parts in zip(*results, strict=True))
