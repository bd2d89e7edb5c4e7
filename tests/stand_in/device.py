"""A device without kernels that holds real CPU data, and refuses what a GPU would pay for.

Importing this changes torch's accelerator for the whole process.
"""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

_setup_privateuseone_for_python_backend(rename="remote")
DEVICE = torch.device("remote", 0)

_READS_TAGS = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
# These check a status on the host, though no tag says so.
_READS = {"_linalg_check_errors", "cholesky_inverse", "cholesky_solve", "_linalg_eigh"}
_PRODUCTS = {"mm", "bmm", "addmm", "baddbmm", "linalg_solve_triangular", "linalg_cholesky_ex"}


class Remote(torch.Tensor):
    @staticmethod
    def __new__(cls, data):
        layout = {"strides": data.stride(), "storage_offset": data.storage_offset()}
        self = cls._make_wrapper_subclass(
            cls, data.shape, dtype=data.dtype, device=DEVICE, **layout
        )
        self.held = data
        return self

    __torch_function__ = torch._C._disabled_torch_function_impl

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        raise AssertionError(f"{func} was called outside a Watch")


class Watch(TorchDispatchMode):
    """Runs operators on Remote tensors, and notes host transfers and the types of products."""

    def __init__(self, like_apple=False):
        super().__init__()
        self.like_apple, self.transfers, self.product_types = like_apple, set(), set()

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), func.overloadpacket.__name__
        tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
        remote = [each for each in tensors if isinstance(each, Remote)]
        stays = kwargs["device"].type != "cpu" if kwargs.get("device") else bool(remote)
        if not (remote or stays):
            return func(*args, **kwargs)
        if func.namespace == "fcl":
            with self:
                return func._op_dk(torch._C.DispatchKey.CompositeExplicitAutograd, *args, **kwargs)
        # Below autograd, as in a kernel, composite operators arrive whole.
        with self:
            if (parts := func.decompose(*args, **kwargs)) is not NotImplemented:
                return parts

        if self.like_apple and kwargs.get("dtype") == torch.float64:
            raise TypeError("this device has no float64")
        if self.like_apple and name == "_linalg_eigh":
            raise NotImplementedError("this device has no eigh")
        if name == "_to_copy" and stays != bool(remote):
            self.transfers.add("copy")
        elif any(each.dim() for each in tensors if not isinstance(each, Remote)):
            raise AssertionError(f"{func} got tensors on two devices")
        if name in _READS or (
            _READS_TAGS & set(func.tags) and not _has_integer_index(name, tensors)
        ):
            self.transfers.add(name)
        if name in _PRODUCTS:
            self.product_types.add(remote[0].dtype)

        if kwargs.get("device"):
            kwargs["device"] = "cpu"
        args, kwargs = tree_map_only(Remote, lambda each: each.held, (args, kwargs))
        result, known = func(*args, **kwargs), {id(each.held): each for each in remote}
        wrap = lambda data: known[id(data)] if id(data) in known else Remote(data)  # noqa: E731
        return tree_map_only(torch.Tensor, wrap, result) if stays else result


def _has_integer_index(name, tensors):
    return name == "index" and all(each.dtype == torch.int64 for each in tensors[1:])
