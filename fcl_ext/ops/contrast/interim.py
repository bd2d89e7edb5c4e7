"""The private contrast operators in plain PyTorch, until the native kernels replace them."""

from typing import Any

import torch

from fcl_ext.ops.contrast.moments import _add_on_device
from fcl_ext.ops.registration import LIBRARY


def _sweep(a: Any, b: Any, alphas: Any, k: int) -> Any:
    pairs = [torch.linalg.eigh(a - alpha * b) for alpha in alphas.tolist()]
    u = torch.stack([each.eigenvectors[:, -k:].flip(1).T for each in pairs])
    values = torch.stack([each.eigenvalues[-k:].flip(0) for each in pairs])
    return values, u * u.gather(2, u.abs().argmax(2, keepdim=True)).sign()


def _spreads(x: Any, groups: Any, origin: Any, w: Any, owners: Any, centres: Any, out: Any) -> None:
    p = (x if w is None else (x - origin) @ w.T).double()
    out[0], out[1] = out[0].minimum(p.amin(0)), out[1].maximum(p.amax(0))
    out[2] += (p**2).sum(0)
    out[3] += ((p - centres) ** 2 * (groups[:, None] == owners)).sum(0)


def _histograms(x: Any, groups: Any, origin: Any, w: Any, owners: Any, *layout: Any) -> None:
    low, widths, starts, counts = layout
    p = (x if w is None else (x - origin) @ w.T).double()
    bins = (((p - low) / widths).long().clamp(min=0) + starts[:-1]).minimum(starts[1:] - 1)
    cells = 2 * bins + (groups[:, None] == owners)
    counts += cells.ravel().bincount(minlength=counts.numel()).view(-1, 2)


def _basis(rows: Any, extra: int) -> Any:
    return torch.linalg.qr(torch.nn.functional.pad(rows, (0, 0, 0, extra)).T).Q.T.contiguous()


_BLOCK = "Tensor x, Tensor groups, Tensor? origin, Tensor? weights, Tensor owners"
_KERNELS: dict[str, Any] = {
    "_cpca_sweep(Tensor a, Tensor b, Tensor alphas, int k) -> (Tensor, Tensor)": _sweep,
    "_row_products(Tensor a, Tensor b) -> Tensor": lambda a, b: a @ b.T,
    "_row_basis(Tensor rows, int extra) -> Tensor": _basis,
    "_add_moments(Tensor x, Tensor g, Tensor(a!) n, Tensor(b!) m, Tensor(c!) s) -> ()": (
        _add_on_device
    ),
    f"_add_spreads({_BLOCK}, Tensor centres, Tensor(a!) out) -> ()": _spreads,
    f"_add_histograms({_BLOCK}, Tensor l, Tensor w, Tensor s, Tensor(a!) out) -> ()": _histograms,
}
for _schema, _kernel in _KERNELS.items():
    LIBRARY.impl(LIBRARY.define(_schema), _kernel, "CPU")
