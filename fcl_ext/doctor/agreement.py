"""Runs the cases on each back end of a device, and compares with float64 on the CPU."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from fcl_ext.doctor.cases import Case, all_cases
from fcl_ext.ops import backend
from fcl_ext.ops.torch_backend.linalg import widest_type

# On relative errors. Correct float32 leaves about 1e-6 in these cases, and TF32 about 3e-4.
_BOUNDS = {torch.float32: 5e-5, torch.float64: 1e-10}
# Eigenvectors lose a factor to their gaps, and a GPU's Jacobi solver is coarser than LAPACK's.
_EIGH_ALLOWANCE = 10

Results = tuple[Sequence[Tensor], Sequence[Tensor]]


@dataclass
class Check:
    """``problem`` is None where the operator agrees, and otherwise says what is wrong."""

    operator: str
    size: str
    dtype: str
    backend: str
    value_error: float | None = None
    gradient_error: float | None = None
    problem: str | None = None


def check_all(device: torch.device) -> list[Check]:
    dtypes = dict.fromkeys([torch.float32, torch.bfloat16, widest_type(device)])
    return [each for dtype in dtypes for case in all_cases(dtype) for each in check(case, device)]


def check(case: Case, device: torch.device) -> list[Check]:
    """One result for each back end that takes the case on this device."""
    expected = _results(case.definition, case, [each.double() for each in case.inputs])
    checks = []
    if case.is_contrast or not backend.missing_kernels(device):
        checks.append(_compare(case, None, device, expected))
    if not case.is_contrast and all(each.backend != "torch" for each in checks):
        checks.append(_compare(case, "torch", device, expected))
    return checks


def _compare(case: Case, forced: str | None, device: torch.device, expected: Results) -> Check:
    dtype = str(case.inputs[0].dtype).removeprefix("torch.")
    found = Check(case.operator, case.size, dtype, forced or "native")
    # The operators promise to do without TF32, whatever the user has set.
    with backend.forced(forced), _tf32_allowed():
        try:
            inputs = [each.to(device, copy=True) for each in case.inputs]
            if not case.is_contrast:
                found.backend = backend.choose(
                    inputs, case.labels, case.needs_eigh, case.only_scatter
                )
            values, gradients = _results(case.call, case, inputs)
        except RuntimeError as error:
            # A kernel that cannot be launched is a finding, and the other back end may still work.
            found.problem = f"{type(error).__name__}: {error}".splitlines()[0]
            return found
    found.value_error, wrong_value = _judge("value", values, expected[0], case)
    found.gradient_error, wrong_gradient = _judge("gradient", gradients, expected[1], case)
    found.problem = "; ".join(filter(None, [wrong_value, wrong_gradient])) or None
    return found


def _results(function: Callable[..., Any], case: Case, inputs: Sequence[Tensor]) -> Results:
    """The outputs, and the gradients of a random sum of them, all on the CPU."""
    device = inputs[0].device
    inputs = [each.detach().requires_grad_(not case.is_contrast) for each in inputs]
    outputs = function(*inputs, *([] if case.labels is None else [case.labels.to(device)]))
    outputs = [outputs] if isinstance(outputs, Tensor) else outputs
    gradients: Sequence[Tensor] = []
    if not case.is_contrast:
        generator = torch.Generator().manual_seed(1)
        # Sorted, so that close eigenvalues get close weights, and their gap does not matter.
        draws = (torch.randn(each.shape, generator=generator).sort().values for each in outputs)
        weights = [draw.to(each) for draw, each in zip(draws, outputs, strict=True)]
        gradients = torch.autograd.grad(outputs, inputs, weights)
    return [each.detach().cpu() for each in outputs], [each.cpu() for each in gradients]


def _judge(
    name: str, results: Sequence[Tensor], expected: Sequence[Tensor], case: Case
) -> tuple[float | None, str | None]:
    """The largest relative error, and what is wrong if anything is."""
    if not expected:
        return None, None
    pairs = zip(results, expected, strict=True)
    error = torch.stack([(got - want).norm() / want.norm() for got, want in pairs]).max().item()
    if not math.isfinite(error):
        return None, f"the {name} is not finite"
    dtype = case.inputs[0].dtype
    bound = _BOUNDS[torch.promote_types(dtype, torch.float32)]
    bound *= _EIGH_ALLOWANCE if case.needs_eigh else 1
    if name == "gradient" and dtype not in _BOUNDS:
        # It is rounded to the input's half type.
        bound += torch.finfo(dtype).eps / 2
    return error, f"the {name} is off by {error:.1e}, above {bound:.1e}" if error > bound else None


@contextmanager
def _tf32_allowed() -> Iterator[None]:
    """Through the older setting, which cannot be read once the newer one alone has changed."""
    products = torch.backends.cuda.matmul
    before, products.allow_tf32 = products.fp32_precision, True
    try:
        yield
    finally:
        products.allow_tf32, products.fp32_precision = before == "tf32", before
