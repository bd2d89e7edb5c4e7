"""Runs operators on the stand-in device, which behaves as a GPU does where the CPU forgives."""

import sys
from contextlib import ExitStack
from functools import cache

import torch
from stand_in.device import DRIVER, Remote
from torch import Tensor
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils._python_dispatch import TorchDispatchMode

from fcl_ext.ops.torch_backend.linalg import widest_type

_READS_TAGS = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
# These check a status on the host, though no tag says so.
_READS = {"_linalg_check_errors", "cholesky_inverse", "cholesky_solve", "_linalg_eigh"}
_SOLVES = {"linalg_solve_triangular", "linalg_cholesky_ex"}
# The positions of the operands that TF32 rounds.
_PRODUCTS = {"mm": (0, 1), "bmm": (0, 1)} | dict.fromkeys(["addmm", "baddbmm", "addbmm"], (1, 2))
_CONVOLUTIONS = {"convolution": (0, 1), "convolution_backward": (0, 1, 2)}
_INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}
_SEED = 20_240_229


class Watch(TorchDispatchMode):
    """While it is entered, tensors can be moved to DEVICE and used there.

    Tensors on two devices never mix. Like a recent NVIDIA card, it rounds the operands of products
    to TF32 where torch's settings allow that, and it allows it on entering unless ``tf32`` is
    False. ``like_apple`` has no TF32, float64, eigh or uneven adaptive pooling, and reads the
    source of a non-blocking copy only when the host next waits.

    The current device is the other one. Leaving fails if that or the device's seed has changed,
    unless ``command`` says that the process is the code's own.

    Attributes:
        transfers: "copy" if any went to or from the host, and the operators that read the host.
        product_types: The types of matrix products and solves.
    """

    def __init__(self, like_apple=False, *, tf32=True, command=False):
        super().__init__()
        self.like_apple, self.tf32, self.command = like_apple, tf32 and not like_apple, command
        self.transfers, self.product_types = set(), set()
        self._copies, self._depth, self._undo = [], 0, ExitStack()

    @classmethod
    def _should_skip_dynamo(cls):
        return False  # Nothing is compiled here, and the guard would slow every operator.

    def __enter__(self):
        if not self._depth:
            assert DRIVER.watch is None, "a Watch is already entered"
            DRIVER.watch, DRIVER.index = self, 1
            DRIVER.manual_seed_all(_SEED)
            widest_type.cache_clear()
            self._undo.enter_context(torch.autograd.set_multithreading_enabled(False))
            products = torch.backends.cuda.matmul
            self._undo.callback(setattr, products, "allow_tf32", products.allow_tf32)
            products.allow_tf32 = self.tf32
        self._depth += 1
        return super().__enter__()

    def __exit__(self, kind, *rest):
        super().__exit__(kind, *rest)
        self._depth -= 1
        if self._depth:
            return
        DRIVER.watch = None
        self._undo.close()
        if kind is None:
            self.wait()
            assert self.command or DRIVER.index == 1, "the current device was changed"
            assert self.command or DRIVER.generator.initial_seed() == _SEED, "it was reseeded"

    def wait(self):
        """The host waits for the device, which only now reads what it was told to copy."""
        copies, self._copies = self._copies, []
        freed = {place for source, place in copies if source.expired()}
        assert not freed, f"the source of a non-blocking copy was freed too soon: {freed}"

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), func.overloadpacket.__name__
        tensors = list(_tensors([*args, *kwargs.values()]))
        remote = [each for each in tensors if isinstance(each, Remote)]
        target = torch.device(kwargs.get("device") or (remote[0].device if remote else "cpu"))
        if not remote and target.type != "remote":
            return func(*args, **kwargs)
        if name == "_has_compatible_shallow_copy_type":
            return False  # So Module.to makes new parameters.
        # Below autograd, as in a kernel, composite operators arrive whole.
        if _is_composite(func):
            with self:
                return func.decompose(*args, **kwargs)
        if func.namespace == "fcl":
            with self:
                return _composite_kernel(func, args, kwargs)

        if name in ("_to_copy", "copy_"):
            self._note_copy(name, args, kwargs, target)
        else:
            _require_one_device(func, name, args, tensors, kwargs.get("generator"))
        if self.like_apple:
            _refuse_as_apple_does(name, args, kwargs, tensors)
        if name in _READS or (_READS_TAGS & set(func.tags) and not _has_plain_index(name, tensors)):
            self.transfers.add(name)
            self.wait()
        if name.rstrip("_") in _PRODUCTS or name in _SOLVES:
            self.product_types.add(remote[0].dtype)

        if kwargs.get("device"):
            kwargs["device"] = "cpu"
        args = _mapped(_held, args)
        for at in [] if self.like_apple else _rounded_operands(name):
            args[at] = _to_tf32(args[at])
        result = _call(func, args, {key: _mapped(_held, each) for key, each in kwargs.items()})
        if target.type != "remote":
            return result
        if target.index is None:
            target = torch.device("remote", DRIVER.index)
        given = {id(_held(each)): each for each in tensors}

        def wrap(data):
            same = given.get(id(data))
            if same is None:
                return Remote(data, target)
            if isinstance(same, Remote):
                same.follow_held()
            return same

        return _mapped(wrap, result)

    def _note_copy(self, name, args, kwargs, target):
        source, target = (args[1], args[0].device) if name == "copy_" else (args[0], target)
        if not isinstance(source, Tensor) or source.device.type == target.type:
            return
        self.transfers.add("copy")
        if not (kwargs.get("non_blocking") or any(args[2:])):
            self.wait()
        elif self.like_apple and source.is_cpu:
            caller = sys._getframe(2)
            place = f"{caller.f_code.co_filename}:{caller.f_lineno}"
            self._copies.append((StorageWeakRef(source.untyped_storage()), place))


@cache
def _is_composite(func):
    return func._can_decompose()


def _composite_kernel(func, args, kwargs):
    key = torch._C.DispatchKey.CompositeExplicitAutograd
    if not func.has_kernel_for_dispatch_key(key):
        raise NotImplementedError(f"{func} has no kernel for this device")
    return func._op_dk(key, *args, **kwargs)


def _call(func, args, kwargs):
    if torch.Tag.nondeterministic_seeded not in func.tags:
        return func(*args, **kwargs)
    # The device has a random stream of its own.
    host = torch.default_generator.get_state()
    torch.default_generator.set_state(DRIVER.get_rng_state())
    try:
        return func(*args, **kwargs)
    finally:
        DRIVER.set_rng_state(torch.default_generator.get_state())
        torch.default_generator.set_state(host)


def _require_one_device(func, name, args, tensors, generator):
    assert generator is None, f"{func} got the CPU's generator for a tensor on the device"
    if name in _INDEXING:
        indices = {id(each) for each in args[1] if not isinstance(each, Remote)}
        tensors = [each for each in tensors if id(each) not in indices]
    # A scalar on the CPU may be read, but not written.
    written = tensors[:1] if name.endswith("_") else []
    devices = {each.device for each in written}
    devices |= {each.device for each in tensors if each.dim() or isinstance(each, Remote)}
    assert len(devices) <= 1, f"{func} got tensors on two devices"


def _refuse_as_apple_does(name, args, kwargs, tensors):
    copied = tensors[0].dtype if name == "_to_copy" else None
    if (kwargs.get("dtype") or copied) in (torch.float64, torch.complex128):
        raise TypeError("this device has no float64")
    if name == "_linalg_eigh":
        raise NotImplementedError("this device has no eigh")
    if name == "_adaptive_avg_pool2d":
        sizes = list(zip(args[0].shape[-2:], args[1], strict=True))
        if any(a % b for a, b in sizes) and any(b % a for a, b in sizes):
            raise RuntimeError("adaptive pooling on this device needs sizes that divide")


def _rounded_operands(name):
    if name in _CONVOLUTIONS:
        return _CONVOLUTIONS[name] * (torch.backends.cudnn.conv.fp32_precision == "tf32")
    operands = _PRODUCTS.get(name.rstrip("_"), ())
    return operands and operands * (torch.backends.cuda.matmul.fp32_precision == "tf32")


def _to_tf32(data):
    """Keeps 10 of float32's 23 bits of mantissa, rounded to the nearest."""
    if data.dtype != torch.float32:
        return data
    return (data.view(torch.int32) + 2**12).bitwise_and_(-(2**13)).view(torch.float32)


def _has_plain_index(name, tensors):
    return name == "index" and all(each.dtype != torch.bool or each.is_cpu for each in tensors[1:])


def _held(tensor):
    return tensor.held if isinstance(tensor, Remote) else tensor


def _tensors(values):
    for each in values:
        if isinstance(each, Tensor):
            yield each
        elif isinstance(each, list | tuple):
            yield from _tensors(each)


def _mapped(function, value):
    """Several times faster than torch's tree_map, which would be most of a command's time."""
    if isinstance(value, list | tuple):
        return [_mapped(function, each) for each in value]
    return function(value) if isinstance(value, Tensor) else value
