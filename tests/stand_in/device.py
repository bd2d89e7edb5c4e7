"""Two devices without kernels, whose tensors hold real CPU data. watch.py runs their operators.

Importing this changes torch's accelerator for the whole process.
"""

import copy

import torch
from torch.utils.backend_registration import (
    _DummyBackendModule,
    _setup_privateuseone_for_python_backend,
)


class Driver(_DummyBackendModule):
    """``torch.remote``, as ``torch.cuda`` is for CUDA: the current device and the random state."""

    def __init__(self):
        self.index, self.generator, self.watch = 0, torch.Generator(), None

    def device_count(self):
        return 2

    def current_device(self):
        return self.index

    def exchange_device(self, index):
        before, self.index = self.index, self.index if index < 0 else index
        return before

    def synchronize(self, device=None):
        self.watch.wait()

    def manual_seed_all(self, seed):
        self.generator.manual_seed(seed)

    manual_seed = manual_seed_all

    def get_rng_state(self, device=None):
        return self.generator.get_state()

    def set_rng_state(self, state, device=None):
        self.generator.set_state(state)

    def get_amp_supported_dtype(self):
        return [torch.float16, torch.bfloat16]


DRIVER = Driver()
_setup_privateuseone_for_python_backend(rename="remote", backend_module=DRIVER)
DEVICE = torch.device("remote", 0)

# A device written in Python has no way to answer torch.accelerator.
torch._C._accelerator_getDeviceIndex = DRIVER.current_device
torch._C._accelerator_setDeviceIndex = DRIVER.exchange_device
torch._C._accelerator_exchangeDevice = DRIVER.exchange_device
torch._C._accelerator_maybeExchangeDevice = DRIVER.exchange_device
torch._C._accelerator_synchronizeDevice = DRIVER.synchronize
# Otherwise torch.tensor(data, device=...) makes its copy where Python cannot see it.
torch._C._set_only_lift_cpu_tensors(True)
# Autocast can be switched on, and casts nothing.
_AUTOCAST = torch.library.Library("_", "IMPL")
_AUTOCAST.fallback(torch.library.fallthrough_kernel, "AutocastPrivateUse1")


class Remote(torch.Tensor):
    """``held`` is its data."""

    @staticmethod
    def __new__(cls, data, device=DEVICE):
        layout = {"strides": data.stride(), "storage_offset": data.storage_offset()}
        self = cls._make_wrapper_subclass(
            cls, data.shape, dtype=data.dtype, device=device, **layout
        )
        self.held = data
        return self

    __torch_function__ = torch._C._disabled_torch_function_impl

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        assert DRIVER.watch, f"{func} was called outside a Watch"
        return DRIVER.watch.__torch_dispatch__(func, types, args, kwargs)

    def follow_held(self):
        """Takes over a change of shape that an operator made in place."""
        held = self.held
        if (self.shape, self.stride()) != (held.shape, held.stride()):
            with torch._C._DisableTorchDispatch(), torch.no_grad():
                self.data = Remote(held, self.device)

    def tolist(self):
        return self.detach().cpu().tolist()

    def numpy(self, *, force=False):
        if not force:
            raise TypeError(f"can't convert {self.device} device type tensor to numpy")
        return self.detach().cpu().numpy()

    def __repr__(self):
        return f"{self.held!r} on {self.device}"

    def __format__(self, specification):
        return repr(self) if self.dim() else format(self.item(), specification)

    def __deepcopy__(self, memo):
        twin = Remote(self.held.clone(), self.device).requires_grad_(self.requires_grad)
        twin._is_param = isinstance(self, torch.nn.Parameter)
        twin.grad = copy.deepcopy(self.grad, memo)
        return twin

    def __reduce_ex__(self, protocol):
        """It comes back on the CPU, as with ``map_location="cpu"``."""
        return self.held.__reduce_ex__(protocol)
