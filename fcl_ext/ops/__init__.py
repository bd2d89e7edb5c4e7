"""Loads the native library and registers all operators but contrast's. Nothing here is public."""

from fcl_ext.ops import compile_cache, library

library.load()
compile_cache.add_to_cache_key()

# The twins must be defined before the modules that register their shapes.
from fcl_ext.ops import torch_backend  # noqa: E402, F401, I001
from fcl_ext.ops import eigh, loss, scatter, spectral, spectrum  # noqa: E402, F401
