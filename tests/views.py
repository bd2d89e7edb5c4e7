"""Embeddings for the tests, and ways to compare what is computed from them."""

import torch

from fcl_ext.ops.arguments import OBJECTIVES  # noqa: F401


def random_views(*shape, dtype=torch.float64, device="cpu", seed=0):
    """Two correlated views, stacked as [2, *shape]."""
    generator = torch.Generator().manual_seed(seed)
    sample, noise = torch.randn(2, *shape, dtype=torch.float64, generator=generator)
    return torch.stack([sample, sample + 0.5 * noise]).to(device, dtype)


def low_rank_views(n, d, rank, *, dtype=torch.float64, seed=0):
    generator = torch.Generator().manual_seed(seed)
    basis = torch.randn(rank, d, dtype=torch.float64, generator=generator)
    return (random_views(n, rank, seed=seed) @ basis).to(dtype)


def grouped(count, *shape, classes=None, spread=0.5, rank=None, seed=0):
    """Views [count, *shape] of samples that lie about their classes' centres, and the labels."""
    generator = torch.Generator().manual_seed(seed)
    *batch, n, d = shape

    def normal(*size):
        return torch.randn(*size, dtype=torch.float64, generator=generator)

    samples, labels = normal(*batch, n, rank or d), None
    if classes:
        labels = torch.randint(classes, (n,), generator=generator)
        samples = spread * samples + normal(*batch, classes, rank or d)[..., labels, :]
    views = samples + spread * normal(count, *samples.shape)
    return views @ normal(rank, d) if rank else views, labels


def pencil_with(values, seed=0, spread=3):
    """Symmetric a and b, stacked, with these eigenvalues. ``spread`` is b's condition number."""
    values = torch.as_tensor(values, dtype=torch.float64)
    order = len(values)
    left, right = torch.linalg.qr(random_views(order, order, seed=seed)).Q
    root = left * torch.linspace(1, spread, order).sqrt() @ right
    pencil = torch.stack([root * values @ root.T, root @ root.T])
    return (pencil + pencil.mT) / 2


def value_and_gradient(function, views, *args, **kwargs):
    """The function's value, and the gradient of a sum that weighs each entry differently."""
    views = views.detach().requires_grad_()
    value = function(*views, *args, **kwargs)
    weights = torch.arange(1, value.numel() + 1, device=value.device).view(value.shape)
    (gradient,) = torch.autograd.grad((value * weights).sum(), views)
    return value.detach(), gradient


def relative_error(actual, expected):
    actual, expected = actual.detach().cpu().double(), expected.detach().cpu().double()
    return ((actual - expected).norm() / expected.norm().clamp_min(1e-300)).item()


def assert_near(actual, expected, tolerance):
    """Compares tensors, or sequences of them, by the relative norm of their difference."""
    if isinstance(actual, torch.Tensor):
        actual, expected = [actual], [expected]
    for one, other in zip(actual, expected, strict=True):
        assert one.shape == other.shape
        assert relative_error(one, other) <= tolerance


def assert_identical(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)
