"""Batches of small problems, which the CPU solves one to each lane of a vector."""

import pytest
import torch
from views import (
    OBJECTIVES,
    assert_identical,
    assert_near,
    grouped,
    pencil_with,
    random_views,
    value_and_gradient,
)

from fcl_ext import FisherLoss
from fcl_ext.ops import reference

pytestmark = [pytest.mark.large, pytest.mark.usefixtures("native_cpu")]

fcl = torch.ops.fcl
both_types = pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
every_objective = pytest.mark.parametrize("objective", OBJECTIVES)
# Enough for the lanes on every instruction set, with some left empty in the last vector.
COUNT = 47
TOLERANCES = {torch.float32: 2e-5, torch.float64: 1e-9}


def assert_each_near(actual, expected, tolerance):
    """Values [COUNT, ...] and gradients [inputs, COUNT, ...], so that no problem hides another."""
    for i in range(COUNT):
        assert_near((actual[0][i], actual[1][:, i]), (expected[0][i], expected[1][:, i]), tolerance)


def one_by_one(function):
    return lambda *batches: torch.stack([function(*each) for each in zip(*batches, strict=True)])


def hard_matrices(d):
    index, column = torch.arange(d).double(), random_views(d, 1)[0]
    steps, rotation = torch.ones(d - 1), torch.linalg.qr(random_views(d, d)[0]).Q
    band = steps.diag(1) + steps.diag(-1)
    spectra = [index % 2, 1 + 1e-7 * index, 1 + 1e-15 * index, (-10.0) ** -index, index // 3 - 1]
    matrices = [0 * band, band, column @ column.T, torch.ones(d, d), torch.eye(d)]
    matrices += [(10 ** -index[torch.randperm(d)]).diag(), (index - d // 2).abs().diag() + band]
    matrices += [rotation * values @ rotation.T for values in spectra]
    matrices += [
        band.flip(0),
        10 ** -(index + index[:, None]),
        10 ** (index + index[:, None] - 2 * d),
    ]
    scaled = [scale * each.double() for scale in (1, 1e-13, 1e20) for each in matrices]
    return torch.stack(scaled + list(random_views(d, d, seed=1)))


@both_types
@pytest.mark.parametrize("d", [1, 2, 3, 4, 7, 16, 21, 33])
def test_hard_matrices_side_by_side(d, dtype):
    a = hard_matrices(d).to(dtype)
    assert len(a) == COUNT
    for b in torch.eye(d), pencil_with(torch.ones(d))[1]:
        b = b.to(dtype).expand_as(a)
        values, vectors = (each.double() for each in fcl.generalized_eigh(a.tril(), b.tril()))
        wide, b = (a.tril() + a.tril(-1).mT).double(), b.double()
        tolerance = 50 * torch.finfo(dtype).eps
        residuals = (wide @ vectors - b @ vectors * values[:, None]).norm(dim=(1, 2))
        assert (residuals <= tolerance * wide.norm(dim=(1, 2)) * vectors.norm(dim=1).amax(1)).all()
        assert (vectors.mT @ b @ vectors - torch.eye(d)).norm(
            dim=(1, 2)
        ).max() <= tolerance * d**0.5
        assert (values.diff() >= 0).all()
        assert (vectors.amax(1) >= -vectors.amin(1)).all()


def pencils(values, dtype):
    return torch.stack([pencil_with(values, seed) for seed in range(COUNT)], 1).to(dtype)


def all_pairs(a, b, source=fcl):
    values, vectors = source.generalized_eigh(a + a.mT, b + b.mT, 0.1)
    return torch.cat([values[..., None, :], vectors], -2)


@both_types
@pytest.mark.parametrize("d", [1, 4, 9])
def test_eigenpairs_and_their_gradient(d, dtype):
    pencil = pencils(torch.linspace(-1, 3, d), dtype)
    expected = value_and_gradient(all_pairs, pencil.double(), reference)
    assert_each_near(value_and_gradient(all_pairs, pencil), expected, TOLERANCES[dtype])


@both_types
def test_the_gradient_through_ties(dtype):
    def inverse_of_b(a, b):
        vectors = fcl.generalized_eigh(a, b)[1]
        return vectors @ vectors.mT

    pencil = pencils([0.5, 1, 1, 2, 2], dtype)
    expected = value_and_gradient(lambda a, b: 0 * a + ((b + b.mT) / 2).inverse(), pencil.double())
    assert_each_near(value_and_gradient(inverse_of_b, pencil), expected, TOLERANCES[dtype])


@both_types
@every_objective
@pytest.mark.parametrize(
    ("count", "classes", "shape"),
    [(2, None, (8, 4)), (2, None, (3, 4)), (3, None, (5, 2)), (1, 3, (11, 3)), (2, 4, (20, 7))],
    ids=str,
)
def test_the_loss_in_every_form(count, classes, shape, objective, dtype):
    views, labels = grouped(count, COUNT, *shape, classes=classes)
    views, weights = views.to(dtype), torch.arange(shape[0]) % 4 / 2
    for normalize, top, given in (True, None, None), (False, 2, None), (True, None, weights):
        options = 0.01, 1.0, objective, normalize

        def fused(*z, options=options, top=top, given=given):
            criterion = FisherLoss(*options, top=top)
            return criterion(*z, labels=labels, weights=given)

        def defined(*z, options=options, top=top, given=given):
            return reference.grouped_loss(z, labels, *options, top=top, weights=given)

        expected = value_and_gradient(defined, views.double())
        assert_each_near(value_and_gradient(fused, views), expected, 10 * TOLERANCES[dtype])


@both_types
@every_objective
@pytest.mark.parametrize("values", [[-0.7, 0.3, 0.8, 3], [-0.5, -0.2], [0.1, 0.1, 2], [2]], ids=str)
def test_the_loss_of_any_pencil(values, objective, dtype):
    pencil = pencils(values, dtype)
    pencil += (skew := torch.randn_like(pencil)) - skew.mT
    for options in (0.0, 1.0, objective, True), (0.1, 1.0, objective, False, min(3, len(values))):
        expected = value_and_gradient(reference.spectral_loss, pencil.double(), *options)
        found = value_and_gradient(fcl.spectral_loss, pencil, *options)
        assert_each_near(found, expected, TOLERANCES[dtype])


LABELS = torch.tensor([0, 4, 4, 2, 0, 0, 4, 0])
OF_VIEWS = {
    "loss": lambda source, *z: source.fisher_loss(*z),
    "spectrum": lambda source, *z: source.fisher_spectrum(*z),
    "scatter": lambda source, *z: torch.cat(source.scatter(*z), -1),
    "class scatter": lambda source, x, y: torch.cat(source.class_scatter(x + y, LABELS, 6), -1),
}


@both_types
@pytest.mark.parametrize("name", OF_VIEWS)
def test_every_operator_of_views(name, dtype):
    views = random_views(COUNT, 8, 4, dtype=dtype)
    expected = value_and_gradient(lambda *z: OF_VIEWS[name](reference, *z), views.double())
    found = value_and_gradient(lambda *z: OF_VIEWS[name](fcl, *z), views)
    assert_each_near(found, expected, TOLERANCES[dtype])


@both_types
@every_objective
@pytest.mark.parametrize("normalize", [True, False])
def test_awkward_problems_get_what_they_get_alone(normalize, objective, dtype):
    views = random_views(COUNT, 8, 4, dtype=dtype)
    views[:, 0] = 0
    views[0, 1, 3] = 0
    views[:, 2, :, 1] = 0
    views[1, 3] = views[0, 3]
    views[:, 4] *= 1e-5
    views[:, 5] *= 1e25
    views[:, 6] += 0 if normalize else 1000
    views[:, 7] *= torch.finfo(dtype).tiny ** 0.75 if normalize else 1
    views[:, 8] *= torch.finfo(dtype).max ** 0.75 if normalize else 1

    def loss(*z):
        return fcl.fisher_loss(*z, 0.01, 1.0, objective, normalize)

    expected = value_and_gradient(one_by_one(loss), views)
    found = value_and_gradient(loss, views)
    # Norms of the extreme gradients would overflow.
    peaks = expected[1].abs().amax((0, 2, 3), keepdim=True).clamp_min(torch.finfo(dtype).tiny)
    found, expected = ((value, gradient / peaks) for value, gradient in (found, expected))
    assert_each_near(found, expected, 50 * TOLERANCES[dtype])


def test_the_default_loss_keeps_its_digits_where_determinants_or_views_cancel():
    views, steps = random_views(COUNT, 8, 4), torch.logspace(0, -8, COUNT)[:, None, None]
    collapsing, agreeing = steps * views, torch.stack([views[0], views[0] + steps * views[1]])
    for z, reg in (collapsing, 0.01), (agreeing, 0.0):

        def loss(*z, reg=reg):
            return fcl.fisher_loss(*z, reg, 1.0, "logdet", False)

        found, expected = value_and_gradient(loss, z), value_and_gradient(one_by_one(loss), z)
        torch.testing.assert_close(found[0], expected[0], rtol=1e-12, atol=0)
        assert_each_near(found, expected, 1e-11)


@both_types
@pytest.mark.parametrize("name", [*OF_VIEWS, "eigenpairs", "spectral loss"])
def test_no_bit_depends_on_the_neighbours(name, dtype):
    function = {"eigenpairs": all_pairs, "spectral loss": fcl.spectral_loss}.get(name)
    inputs = pencils([0.5, 1, 2, 4], dtype) if function else random_views(COUNT, 8, 4, dtype=dtype)
    function = function or (lambda *z: OF_VIEWS[name](fcl, *z))
    value, gradient = value_and_gradient(function, inputs)
    inputs[0, 1::4, 2, 1], inputs[0, 3::8] = torch.nan, 0
    inputs[1, 7::8, 0, 0] = torch.inf
    found = value_and_gradient(function, inputs)
    assert found[0][1::4].isnan().reshape(12, -1).any(1).all()
    assert_identical((found[0][::2], found[1][:, ::2]), (value[::2], gradient[:, ::2]))


def test_a_failure_names_its_problem():
    views, (a, b) = random_views(COUNT, 8, 4), pencils([0.5, 2], torch.float64)
    views[1, 29] = views[0, 29]
    with pytest.raises(RuntimeError, match=r"singular.*problem 29"):
        fcl.fisher_loss(*views, 0.0)
    a[13] *= -1
    with pytest.raises(RuntimeError, match=r"problem 13.*above -1"):
        fcl.spectral_loss(a, b)
