"""The last backward of the loss hands over the tensors that its forward saved. No one can tell."""

import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils.checkpoint import checkpoint
from views import assert_identical, assert_near, random_views

from fcl_ext import reference

fisher_loss = torch.ops.fcl.fisher_loss


def leaves(*shape, device):
    return [view.clone().requires_grad_() for view in random_views(*shape, device=device)]


def gradients(loss, views, weight=3.0):
    return torch.autograd.grad(weight * loss(*views), views)


@pytest.mark.parametrize("weights", [1.0, 3.0, [1.0], [1.0, -2.0, 0.0]], ids=str)
def test_a_retained_graph_gives_the_same_gradients_again(device, weights):
    weights = torch.tensor(weights, dtype=torch.float64, device=device)
    views = leaves(*weights.shape, 12, 5, device=device)
    expected = torch.autograd.grad(reference.fisher_loss(*views), views, weights)
    loss = fisher_loss(*views)
    for retain in True, True, False:
        found = torch.autograd.grad(loss, views, weights, retain_graph=retain)
        assert_near(found, expected, 1e-10)
        for gradient in found:
            gradient.zero_()
    with pytest.raises(RuntimeError, match="a second time"):
        torch.autograd.grad(loss, views, weights)


def test_batched_output_gradients(device):
    views = leaves(12, 5, device=device)
    weights = torch.tensor([1.0, 3.0], dtype=torch.float64, device=device)
    found = torch.autograd.grad(fisher_loss(*views), views, weights, is_grads_batched=True)
    assert_identical([each[1] for each in found], gradients(fisher_loss, views))


@pytest.mark.parametrize("reentrant", [False, True])
def test_activation_checkpointing(device, reentrant):
    views = leaves(12, 5, device=device)
    (3 * checkpoint(fisher_loss, *views, use_reentrant=reentrant)).backward()
    assert_identical([view.grad for view in views], gradients(fisher_loss, views))


def test_a_trace_does_not_freeze_a_weight_of_one(device):
    views = leaves(12, 5, device=device)
    one = views[0].new_ones(())
    traced = make_fx(lambda weight, *z: gradients(fisher_loss, z, weight))(one, *views)
    assert_identical(traced(3 * one, *views), gradients(fisher_loss, views))


def test_compiled_autograd(device):
    torch.compiler.reset()
    views = leaves(12, 5, device=device)
    loss = 3 * fisher_loss(*views)
    with torch._dynamo.config.patch(compiled_autograd=True):
        torch.compile(lambda: loss.backward(), backend="eager")()
    assert_identical([view.grad for view in views], gradients(fisher_loss, views))
