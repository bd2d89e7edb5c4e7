"""Each kind of fault, planted, is caught; and a sound program runs as it does on the CPU."""

import copy
import io

import pytest
import torch
from stand_in.device import DEVICE
from stand_in.watch import Watch
from torch import nn
from torch.nn import functional
from views import assert_near, relative_error

from fcl_ext._common.precision import full_precision


def test_tf32_rounds_products_and_their_gradients_unless_it_is_turned_off():
    x = torch.randn(40, 40)
    exact = x.double() @ x.double()
    with Watch():
        remote = x.to(DEVICE).requires_grad_()
        assert 1e-4 < relative_error(remote @ remote, exact) < 1e-3
        with full_precision(DEVICE):
            product = remote @ remote
        assert relative_error(product, exact) < 1e-6
        (gradient,) = torch.autograd.grad(product, remote, remote.detach())
        assert relative_error(gradient, x @ x.T + x.T @ x) > 1e-4
    with Watch(tf32=False):
        assert relative_error(remote @ remote, exact) < 1e-6
        # cuDNN has a setting of its own, which is on by default.
        image = x[None, None]
        convolved = functional.conv2d(image.to(DEVICE), image[..., :3, :3].to(DEVICE))
        assert relative_error(convolved, functional.conv2d(image, image[..., :3, :3])) > 5e-5


@pytest.mark.parametrize(
    "fault",
    [
        lambda x: x.double(),
        lambda x: x.sum(dtype=torch.float64),
        lambda x: x.to("cpu", torch.float64),
        lambda x: torch.zeros(2, dtype=torch.float64).to(x.device),
        lambda x: torch.tensor([0.5], dtype=torch.float64, device=x.device),
        lambda x: functional.adaptive_avg_pool2d(x, 4),
        lambda x: functional.interpolate(x, 4, mode="area"),
        lambda x: (torch.rand(3).to(x.device, non_blocking=True) + 1).cpu(),
        lambda x: x.copy_(torch.rand(6), non_blocking=True),
    ],
)
def test_what_only_apple_refuses(fault):
    with Watch():
        fault(torch.ones(1, 1, 6, 6, device=DEVICE))
    refusal = pytest.raises(Exception, match=r"no float64|sizes that divide|was freed")
    with refusal, Watch(like_apple=True):
        fault(torch.ones(1, 1, 6, 6, device=DEVICE))


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda x: x - x.cpu().mean(0), "two devices"),  # A fit left on the CPU.
        (lambda x: nn.Linear(3, 1)(x), "two devices"),
        (lambda x: x.cpu()[x.argmax(0)], "two devices"),
        (lambda x: torch.zeros(()).add_(x.sum()), "two devices"),
        (lambda x: x + torch.ones(3, device="remote:1"), "two devices"),
        (lambda x: x.normal_(generator=torch.Generator()), "CPU's generator"),
        (lambda x: x.numpy(), "can't convert"),
        (lambda x: torch.accelerator.set_device_index(0), "current device"),
        (lambda x: torch.manual_seed(0), "reseeded"),
    ],
)
def test_what_every_device_refuses(fault, message, like_apple):
    with pytest.raises((AssertionError, TypeError), match=message), Watch(like_apple):
        fault(torch.ones(2, 3, device=DEVICE))


def test_what_is_allowed(like_apple):
    kept = torch.arange(4.0)
    with Watch(like_apple):
        x = kept.to(DEVICE, non_blocking=True)
        assert (x[torch.tensor([1, 2])] * torch.tensor(2.0)).tolist() == [2, 4]
        assert x[[0, 3]].unsqueeze_(0).shape == (1, 2)
        assert torch.cat([x, x], out=x.new_empty(0)).shape == (8,)
        assert functional.adaptive_avg_pool2d(x.view(1, 1, 2, 2), (1, 2)).shape == (1, 1, 1, 2)
        with torch.accelerator.device_index(0), torch.random.fork_rng([0]):
            torch.manual_seed(1)
        host = torch.get_rng_state()
        assert not torch.rand(3, device=DEVICE).equal(torch.rand(3, device=DEVICE))
        assert torch.get_rng_state().equal(host)


@pytest.mark.parametrize(
    "read", [torch.Tensor.cpu, torch.nonzero, lambda x: bool(x[0]), lambda x: x[x > 0]]
)
def test_reading_the_host_is_noted(read):
    with Watch() as watch:
        x = torch.ones(3, device=DEVICE) * 2
        assert not watch.transfers
        read(x)
    assert watch.transfers


def test_a_network_trains_and_is_saved_as_on_the_cpu():
    def trained(network, images):
        optimiser = torch.optim.Adam(network.parameters(), eps=1e-2, fused=True)
        for _ in range(3):
            with torch.autocast(images.device.type, torch.bfloat16, enabled=not images.is_cpu):
                loss = network(images).square().mean()
            optimiser.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            optimiser.step()
        torch.save(copy.deepcopy(network).state_dict(), stored := io.BytesIO())
        return torch.load(io.BytesIO(stored.getvalue()), weights_only=True).values()

    layers = nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.ReLU(True), nn.MaxPool2d(2), nn.Flatten()
    network, images = nn.Sequential(*layers, nn.Linear(36, 2)), torch.rand(8, 1, 8, 8)
    with Watch(like_apple=True):
        results = trained(copy.deepcopy(network).to(DEVICE), images.to(DEVICE))
    assert_near(results, trained(network, images), 1e-4)
