"""The oracle of all other tests, against the definitions written out with SciPy."""

import numpy as np
import pytest
import scipy.linalg
import torch
from views import OBJECTIVES, assert_near, random_views, value_and_gradient

from fcl_ext import reference


def scatter_by_definition(rows, labels):
    within, between = np.zeros((2, rows.shape[1], rows.shape[1]))
    for row, label in zip(rows, labels, strict=True):
        mean = rows[labels == label].mean(0)
        within += np.outer(row - mean, row - mean)
        between += np.outer(mean - rows.mean(0), mean - rows.mean(0))
    return 2 * within / len(rows), 2 * between / len(rows)


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize("row_span", [False, True])
@pytest.mark.parametrize(("n", "d"), [(20, 6), (7, 12)])
def test_loss_is_the_definition(n, d, row_span, objective):
    views = random_views(n, d)
    rows = views.flatten(0, 1).numpy()
    rows = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    within, between = scatter_by_definition(rows, np.tile(np.arange(n), 2))
    values = scipy.linalg.eigvalsh(between, within + 0.01 * np.eye(d))[-min(n - 1, d) :]
    rewards = {
        "margin": values[values < values[0] + 6],
        "trace": values,
        "pillai": values / (1 + values),
        "logdet": np.log(1 + values),
    }
    assert 1 < len(rewards["margin"]) < len(values)
    for average, reduce in [(True, np.mean), (False, np.sum)]:
        loss = reference.fisher_loss(*views, 0.01, 6, objective, True, average, row_span=row_span)
        assert loss.item() == pytest.approx(-reduce(rewards[objective]), rel=1e-11)


def test_class_scatter_is_the_definition():
    rows, labels = random_views(11, 4)[0], torch.tensor([0, 5, 5, 2, 0, 0, 7, 2, 5, 5, 0])
    expected = scatter_by_definition(rows.numpy(), labels.numpy())
    assert_near(reference.class_scatter(rows, labels), map(torch.tensor, expected), 1e-13)


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_both_forms_have_the_same_gradient(objective):
    views = random_views(9, 14)
    results = [
        value_and_gradient(reference.fisher_loss, views, objective=objective, row_span=row_span)
        for row_span in (False, True)
    ]
    assert_near(*results, 1e-9)


@pytest.mark.parametrize("shape", [(6, 3), (3, 5)])
@pytest.mark.parametrize("objective", OBJECTIVES)
def test_forward_mode_and_double_backward(objective, shape):
    views = random_views(*shape).requires_grad_()

    def loss(z):
        return reference.fisher_loss(*z, reg=0.1, objective=objective)

    assert torch.autograd.gradcheck(loss, views, check_forward_ad=True, fast_mode=True)
    assert torch.autograd.gradgradcheck(loss, views, fast_mode=True)
