import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from views import assert_identical, assert_near, random_views, value_and_gradient

from fcl_ext import reference

scatter = torch.ops.fcl.scatter
class_scatter = torch.ops.fcl.class_scatter

batches = st.sampled_from([(), (2,), (2, 1)])


def stacked(function, views, *args):
    return value_and_gradient(lambda *z: torch.stack(function(*z, *args)), views)


@given(batch=batches, n=st.integers(2, 70), d=st.integers(1, 40))
def test_two_views_agree_with_the_reference(device, batch, n, d):
    views = random_views(*batch, n, d, device=device)
    matrices, gradient = stacked(scatter, views)
    assert_identical(matrices, matrices.mT)
    assert_near((matrices, gradient), stacked(reference.scatter, views), 1e-12)


@given(
    batch=batches, labels=st.lists(st.integers(0, 9), min_size=1, max_size=70), d=st.integers(1, 40)
)
def test_classes_agree_with_the_reference(device, batch, labels, d):
    labels = torch.tensor([*labels, 12], device=device)  # One class has one member; some have none.
    rows = random_views(*batch, len(labels), d, device=device)[:1]
    expected = stacked(reference.class_scatter, rows, labels)
    assert_near(stacked(class_scatter, rows, labels), expected, 1e-12)
    assert_near(stacked(class_scatter, rows, labels.to(torch.uint8), 100), expected, 1e-12)


@pytest.mark.large
@pytest.mark.parametrize("shape", [(5000, 70), (300, 520)], ids=str)
def test_large_inputs(device, shape):
    views = random_views(*shape, device=device)
    assert_near(stacked(scatter, views), stacked(reference.scatter, views), 1e-12)


def test_two_views_are_classes_of_two_that_sum_to_the_total_scatter(device):
    views = random_views(9, 4, device=device)
    rows, labels = views.flatten(0, 1), torch.arange(9, device=device).repeat(2)
    assert_near(class_scatter(rows, labels), scatter(*views), 1e-13)
    assert_near(sum(scatter(*views)), 2 * rows.T.cov(correction=0), 1e-13)


def test_a_large_mean_does_not_swallow_the_spread(device):
    views = random_views(200, 6, dtype=torch.float32, device=device) + 1000
    labels = torch.arange(200, device=device) % 7
    assert_near(scatter(*views), reference.scatter(*views.double()), 2e-6)
    expected = reference.class_scatter(views[0].double(), labels)
    assert_near(class_scatter(views[0], labels), expected, 2e-6)


@pytest.mark.parametrize("output", [0, 1], ids=["within", "between"])
def test_gradcheck_with_one_output_unused(device, output):
    z1, z2 = (view.requires_grad_() for view in random_views(5, 3, device=device))
    labels = torch.tensor([0, 1, 0, 2, 1], device=device)
    assert torch.autograd.gradcheck(lambda *z: scatter(*z)[output], (z1, z2))
    assert torch.autograd.gradcheck(lambda z: class_scatter(z, labels)[output], (z1,))


def test_nan_stays_in_its_own_problem(device):
    views = random_views(2, 6, 3, device=device)
    labels = torch.arange(6, device=device) % 2
    clean = [*scatter(*views), *class_scatter(views[0], labels)]
    views[0, 1, 2, 0] = torch.nan
    spoiled = [*scatter(*views), *class_scatter(views[0], labels)]
    for result, expected in zip(spoiled, clean, strict=True):
        assert result[1].isnan().all()
        assert_identical(result[0], expected[0])


@pytest.mark.parametrize("label", [-1, 3])
def test_a_label_out_of_range(device, backend, label):
    rows, labels = (
        random_views(4, 2, device=device)[0],
        torch.tensor([0, 1, label, 2], device=device),
    )
    if backend == "cuda":
        assert torch.stack(class_scatter(rows, labels, 3)).isnan().all()
        return
    with pytest.raises(RuntimeError, match=f"but got {label} in row 2"):
        class_scatter(rows, labels, 3)
