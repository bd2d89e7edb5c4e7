"""Declares the operators, and teaches vmap and the compiler about the private ones."""

from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map

from fcl_ext._precision import without_rounding

Kernel = TypeVar("Kernel", bound=Callable[..., Any])

LIBRARY = torch.library.Library("fcl", "FRAGMENT")

# The torch back end's operators by their native name, then by variant.
_torch_twins: dict[str, dict[str, Any]] = {}


def composite_operator(schema: str) -> Callable[[Kernel], Kernel]:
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


def torch_operator(name: str, variant: str = "") -> Callable[[Kernel], Kernel]:
    """Defines the torch back end's twin of ``fcl::_<name>``.

    The variant "eigh" reads the host and "ranks" waits for other processes. Their tag keeps the
    compiler from capturing them in a CUDA graph.
    """
    signature = str(getattr(torch.ops.fcl, f"_{name}").default._schema).partition("(")[2]
    twin = "_".join(filter(None, ["_torch", name, variant]))

    def register(kernel: Kernel) -> Kernel:
        def precise(*arguments: Any) -> Any:
            with without_rounding(tree_leaves(arguments[0])[0].device):
                return kernel(*arguments)

        LIBRARY.define(f"{twin}({signature}", tags=[torch.Tag.cudagraph_unsafe] * bool(variant))
        LIBRARY.impl(twin, precise, "CompositeExplicitAutograd")
        _torch_twins.setdefault(name, {})[variant] = getattr(torch.ops.fcl, twin).default
        return kernel

    return register


def private_operator(name: str, labels_at: int | None = None) -> Callable[[Kernel], dict[str, Any]]:
    """Takes the decorated function as the shapes of ``fcl::_<name>`` and its twins.

    Every tensor has leading batch dimensions, except the argument at position ``labels_at``.
    Returns the operators: "native", "torch", and "torch <variant>" where there are several.
    """
    twins = _torch_twins[name]
    operators = {f"torch {variant}": twin for variant, twin in twins.items() if variant}
    operators["native"] = getattr(torch.ops.fcl, f"_{name}").default
    operators["torch"] = twins.get("") or twins["eigh"]

    def register(shapes: Kernel) -> dict[str, Any]:
        for operator in set(operators.values()):
            torch.library.register_fake(operator, shapes, lib=LIBRARY)
            torch.library.register_vmap(operator, _vmap_rule(operator, labels_at), lib=LIBRARY)
            torch.library.register_autograd(operator, _refuse_gradient, lib=LIBRARY)
        return {key: _below_autograd(operator) for key, operator in operators.items()}

    return register


def _below_autograd(operator: Any) -> Callable[..., Any]:
    """Skips the operator's own autograd kernel, which is a call back into Python."""
    guard = torch._C._AutoDispatchBelowAutograd

    def call(*arguments: Any) -> Any:
        with guard():
            return operator(*arguments)

    return call


def _refuse_gradient(ctx: Any, *grads: Any) -> NoReturn:
    raise RuntimeError(
        "this graph calls a private fcl operator, which has no gradient of its own. After "
        "torch.export, differentiate the program before run_decompositions(), or take the fcl "
        "operators out of its decomposition table"
    )


def _vmap_rule(operator: Callable[..., Any], labels_at: int | None) -> Callable[..., Any]:
    def rule(info: Any, dims: tuple[Any, ...], *arguments: Any) -> tuple[Any, int]:
        def batch_first(each: Any, dim: int | None) -> Any:
            if not isinstance(each, Tensor):
                return each
            return (
                each.expand(info.batch_size, *each.shape) if dim is None else each.movedim(dim, 0)
            )

        batched = tree_map(batch_first, list(arguments), list(dims))
        if labels_at is None or dims[labels_at] is None:
            if labels_at is not None:
                batched[labels_at] = arguments[labels_at]
            return operator(*batched), 0
        results = [operator(*_problem(batched, index)) for index in range(info.batch_size)]
        return tree_map(lambda *parts: torch.stack(parts), *results), 0

    return rule


def _problem(arguments: list[Any], index: int) -> list[Any]:
    return tree_map(lambda each: each[index] if isinstance(each, Tensor) else each, arguments)
