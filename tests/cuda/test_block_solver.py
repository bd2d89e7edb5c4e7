"""What is particular to the kernels: their eigensolver, their retry and their scan of labels."""

import pytest
import torch
from operator_calls import TWO_VIEWS, run
from views import assert_identical, assert_near, low_rank_views, random_views, value_and_gradient

from fcl_ext import FisherLoss
from fcl_ext.ops import reference

ORDER = 45


def tridiagonal(diagonal, off_diagonal):
    return diagonal.diag() + off_diagonal.diag(1) + off_diagonal.diag(-1)


def hard_matrices():
    """Those on which divide and conquer usually has to deflate."""
    index, ones = torch.arange(ORDER).double(), torch.ones(ORDER - 1).double()
    rotation = torch.linalg.qr(random_views(ORDER, ORDER)[0]).Q
    for glue in (1e-3, 1e-7, 1e-14):
        yield tridiagonal((index % 9 - 4).abs(), ones.where(index[1:] % 9 != 0, glue))
        yield tridiagonal(index * 0 + 1, glue * ones)
        yield rotation * (index // 20 + glue * index) @ rotation.T
    yield tridiagonal(index * 0 + 2, -ones)
    yield tridiagonal(index * 0, (index[1:] * (ORDER - index[1:])).sqrt())
    yield tridiagonal(10 ** (-index / 2), 10 ** (-index[1:] / 2))
    yield rotation * 10**-index @ rotation.T


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_matrices_that_need_deflation(device, dtype):
    a = torch.stack([each.tril() + each.tril(-1).T for each in hard_matrices()]).to(device, dtype)
    identity = torch.eye(ORDER, dtype=dtype, device=device).expand_as(a)
    values, vectors = (x.double() for x in torch.ops.fcl.generalized_eigh(a, identity))
    tolerance = 12 * torch.finfo(dtype).eps
    assert (values.diff() >= 0).all()
    for matrix, value, vector in zip(a.double(), values, vectors, strict=True):
        assert_near(vector * value @ vector.T, matrix, 2 * tolerance)
        assert_near(vector.T @ vector, identity[0], tolerance)


@pytest.mark.parametrize("scale", [1e-39, 1e-30, 1e30, 3e37])
def test_the_ends_of_float32(device, scale):
    a = random_views(7, 7)[0]
    a = (scale * (a + a.T)).to(device, torch.float32)
    values, _ = torch.ops.fcl.generalized_eigh(a, torch.eye(7, device=device))
    assert_near(values, torch.linalg.eigvalsh(a.double()), 1e-5)


@pytest.mark.parametrize("shape", [(70, 12), (12, 70)], ids=str)
@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize("objective", ["margin", "logdet"])
def test_only_the_problem_that_needs_float64_gets_it(device, shape, objective, normalize):
    def solve(z, loss=torch.ops.fcl.fisher_loss):
        z = z.detach().requires_grad_()
        value = loss(*z, 1e-8 if normalize else 1e-5, 1.0, objective, normalize)
        return value.detach(), torch.autograd.grad(value.sum(), z)[0]

    views = random_views(3, *shape, dtype=torch.float32, device=device)
    clean_loss, clean_gradient = solve(views)
    views[:, 1] = low_rank_views(*shape, rank=4)
    loss, gradient = solve(views)
    assert_near((loss[1], gradient[:, 1]), solve(views[:, 1].double(), reference.fisher_loss), 1e-5)
    assert_identical((loss[::2], gradient[:, ::2]), (clean_loss[::2], clean_gradient[:, ::2]))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("shape", [(37, 9), (9, 37)], ids=str)
@pytest.mark.parametrize("name", TWO_VIEWS)
def test_half_types_are_read_exactly_and_rounded_once(device, name, shape, dtype):
    views = random_views(*shape, dtype=dtype, device=device).mT.contiguous().mT
    value, gradient = run(name, views.float())
    assert_identical(run(name, views), (value, gradient.to(dtype)))


@pytest.mark.parametrize("shape", [(300, 12), (12, 300)], ids=str)
def test_the_retry_of_labelled_views_spans_many_blocks(device, shape):
    views = torch.stack([random_views(*shape), low_rank_views(*shape, rank=4)], 1).float()
    labels = torch.arange(shape[0]) % 5
    expected = value_and_gradient(
        lambda *z: reference.grouped_loss(z, labels, 1e-8), views.double()
    )
    loss, gradient = value_and_gradient(
        FisherLoss(1e-8), views.to(device), labels=labels.to(device)
    )
    assert_near((loss[1], gradient[:, 1]), (expected[0][1], expected[1][:, 1]), 1e-5)


def test_labels_far_beyond_the_rows_need_no_table(device):
    z = random_views(300, 5, device=device)[0]
    labels = torch.randint(40, (300,), device=device)
    expected = reference.class_scatter(z, labels)
    assert_near(torch.ops.fcl.class_scatter(z, labels << 40), expected, 1e-12)
    assert_near(torch.ops.fcl.class_scatter(z, labels << 20, 1 << 30), expected, 1e-12)
