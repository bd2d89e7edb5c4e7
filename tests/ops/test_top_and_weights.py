"""FisherLoss with ``top`` and with the rows' weights, in every form of the problem."""

import pytest
import torch
from views import OBJECTIVES, assert_near, grouped, relative_error, value_and_gradient

from fcl_ext import FisherLoss
from fcl_ext.ops import reference

every_objective = pytest.mark.parametrize("objective", OBJECTIVES)
# Views, classes and shape: tall, with few classes, and wide.
FORMS = [(2, None, (2, 70, 5)), (2, None, (9, 20)), (3, None, (12, 7)), (3, None, (7, 30))]
FORMS += [(1, 9, (40, 4)), (1, 5, (30, 12)), (2, 5, (11, 33))]
every_form = pytest.mark.parametrize(("count", "classes", "shape"), FORMS, ids=str)


def fused(views, labels, weights, *options, top=None):
    labels, weights = (
        each if each is None else each.to(views.device) for each in (labels, weights)
    )
    return value_and_gradient(FisherLoss(*options, top=top), views, labels=labels, weights=weights)


def defined(views, labels, weights, *options, **others):
    return value_and_gradient(
        lambda *z: reference.grouped_loss(z, labels, *options, weights=weights, **others), views
    )


@every_objective
@every_form
def test_agrees_with_the_reference(device, count, classes, shape, objective):
    views, labels = grouped(count, *shape, classes=classes)
    options, weights = (0.01, 1.0, objective), torch.rand(shape[-2], dtype=torch.float64)
    for given, top in (None, 3), (weights, None), (weights, 2):
        found = fused(views.to(device), labels, given, *options, top=top)
        assert_near(found, defined(views, labels, given, *options, top=top), 1e-9)


@pytest.mark.parametrize("shape", [(20, 6), (7, 20), (8, 4), (3, 2)], ids=str)
@pytest.mark.parametrize("top", [1, 3, 6, 100])
def test_top_takes_the_end_of_the_spectrum(device, shape, top):
    views = grouped(2, *shape)[0].to(device)
    expected = value_and_gradient(
        lambda *z: -torch.ops.fcl.fisher_spectrum(*z)[-top:].log1p().mean(), views
    )
    assert_near(fused(views, None, None, top=top), expected, 1e-9)


@every_objective
@pytest.mark.parametrize(("count", "classes", "shape"), [FORMS[i] for i in (0, 2, 5, 6)], ids=str)
def test_whole_weights_are_repeated_rows(device, count, classes, shape, objective):
    views, labels = grouped(count, *shape, classes=classes)
    weights, criterion = torch.arange(shape[-2]) % 3 + 1, FisherLoss(0.01, 1.0, objective)

    def repeated(*z):
        rows = [view.repeat_interleave(weights, -2) for view in z]
        return criterion(
            rows, labels=labels if labels is None else labels.repeat_interleave(weights)
        )

    found = fused(views.to(device), labels, weights, 0.01, 1.0, objective)
    assert_near(found, value_and_gradient(repeated, views), 1e-9)


@pytest.mark.parametrize(("objective", "normalize"), [("logdet", False), ("margin", True)])
@every_form
def test_rows_of_no_weight_are_left_out(device, count, classes, shape, objective, normalize):
    """Even huge ones and those that are no numbers, the first and the last, and whole classes."""
    views, labels = grouped(count, *shape, classes=classes)
    keep = torch.arange(shape[-2]) % 3 > 0
    keep[-1] = False
    if classes:
        keep &= labels != labels.max()
    views[..., ~keep, :] *= 1e20
    views[0, ..., 0, :], views[-1, ..., 3, 0] = torch.nan, -torch.inf
    options, kept_labels = (0.01, 1.0, objective, normalize), labels[keep] if classes else None
    expected = defined(views[..., keep, :], kept_labels, None, *options)
    loss, gradient = fused(views.to(device), labels, keep, *options)
    assert_near((loss, gradient[..., keep, :]), expected, 1e-9)
    assert not gradient[..., ~keep, :].any()
    assert_near(defined(views, labels, keep, *options), (loss, gradient), 1e-9)


@pytest.mark.parametrize("objective", ["logdet", "margin"])
@pytest.mark.parametrize(("count", "classes", "shape"), [FORMS[i] for i in (1, 2, 5)], ids=str)
def test_weights_that_leave_no_two_classes_or_are_not_finite(
    device, count, classes, shape, objective
):
    views, labels = grouped(count, *shape, classes=classes)
    for only in 0.0, 2.0, torch.nan, torch.inf:
        weights = torch.zeros(shape[-2]).index_fill(0, torch.tensor(3), only)
        for source, z in (fused, views.to(device)), (defined, views):
            for each in source(z, labels, weights, 0.01, 1.0, objective):
                assert not each.any() if only <= 2 else each.isnan().all()


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_the_scale_of_the_weights_does_not_matter(device, scale):
    views, weights = grouped(2, 12, 4)[0].float(), torch.rand(24, dtype=torch.float64)
    found = fused(views.to(device), None, (scale * weights)[::2])
    assert_near(found, defined(views.double(), None, weights[::2]), 1e-5)


@pytest.mark.parametrize(("objective", "top"), [("logdet", None), ("logdet", 3), ("pillai", None)])
@pytest.mark.parametrize(("count", "classes", "shape"), [FORMS[i] for i in (1, 2, 5, 6)], ids=str)
def test_error_is_within_three_times_plain_pytorch(device, count, classes, shape, objective, top):
    # One batch, whose norm is the RMS over its problems.
    views, labels = grouped(count, 12, *shape, classes=classes)
    views, given = (
        views.float(),
        (labels, torch.randn(shape[-2]).mul(2).exp(), 1e-3, 1.0, objective),
    )
    truth = defined(views.double(), *given, top=top)
    ours = fused(views.to(device), *given, top=top)
    plain = defined(views, *given, top=top, row_span=False)
    for our, their, exact in zip(ours, plain, truth, strict=True):
        assert relative_error(our, exact) <= 3 * relative_error(their, exact) + 5e-7


def test_a_nan_of_no_weight_is_left_out_of_a_problem_that_needs_float64(device):
    views, keep = grouped(2, 30, 8, rank=3)[0].float(), torch.arange(30) > 0
    options = 1e-6, 1.0, "logdet", False
    expected = defined(views[:, keep].double(), None, None, *options)[0]
    views[:, 0] = torch.nan
    given = views.to(device).clone()
    assert_near(fused(given, None, keep, *options)[0], expected, 1e-5)
    assert given[:, 0].isnan().all()


def test_a_negative_weight_fails_visibly(device, backend):
    views, weights = grouped(2, 4, 3)[0].to(device), torch.tensor([1, 1, -0.5, 1])
    assert defined(views.cpu(), None, weights)[0].isnan()
    if backend == "cuda":
        assert all(each.isnan().all() for each in fused(views, None, weights))
        return
    with pytest.raises(RuntimeError, match=r"weights must be at least 0, but got -0\.5 in row 2"):
        fused(views, None, weights)


@pytest.mark.parametrize("in_dims", [(1, 0), (1, None), (None, 0)], ids=str)
def test_vmap(device, in_dims):
    views, weights = grouped(2, 3, 10, 4)[0], torch.rand(3, 10)

    def loss(z, w):
        return FisherLoss(top=2)(*z, weights=w)

    def one(index):
        pairs = zip((views, weights), in_dims, (1, 0), strict=True)
        return [each.select(axis, 0 if dim is None else index) for each, dim, axis in pairs]

    inputs = (
        views[:, 0] if in_dims[0] is None else views,
        weights if in_dims[1] == 0 else weights[0],
    )
    mapped = torch.vmap(torch.func.grad_and_value(loss), in_dims)
    gradient, value = mapped(*(each.to(device) for each in inputs))
    for i in range(3):
        z, w = one(i)
        assert_near((value[i], gradient[i]), defined(z, None, w, top=2), 1e-9)
