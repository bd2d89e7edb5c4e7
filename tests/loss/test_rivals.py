"""The benchmarks' rivals compute what they are timed against."""

from importlib.util import find_spec

import pytest
from views import OBJECTIVES, assert_near, pencil_with, random_views, value_and_gradient

from benchmarks.__main__ import TIMINGS
from benchmarks.loss import rivals
from fcl_ext import reference


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize("shape", [(20, 6), (2, 8, 8), (2, 6, 20)], ids=str)
def test_two_views(shape, objective):
    views, options = random_views(*shape), {"objective": objective, "margin": 1.0}
    expected = value_and_gradient(reference.fisher_loss, views, **options)
    assert_near(value_and_gradient(rivals.fisher_loss, views, **options), expected, 1e-6)


@pytest.mark.parametrize("shape", [(20, 6), (2, 8, 8), (2, 6, 20)], ids=str)
def test_the_spectrum(shape):
    views = random_views(*shape)
    expected = value_and_gradient(reference.fisher_spectrum, views)
    assert_near(value_and_gradient(rivals.fisher_spectrum, views), expected, 1e-6)


def test_the_eigensolver():
    pencil = pencil_with([-1, 0.5, 2, 3])
    values, vectors = reference.generalized_eigh(*pencil)
    found = rivals.generalized_eigh(*pencil)
    assert_near((found[0], found[1].abs()), (values, vectors.abs()), 1e-12)


@pytest.mark.parametrize("name", TIMINGS)
def test_the_command_that_refreshes_the_timings_names_scripts(name):
    assert find_spec(f"benchmarks.{name}")
