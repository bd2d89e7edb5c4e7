"""Keeps ``torch.compile`` from reusing what another version of the operators expanded to.

Its cache on disk knows a public operator by name alone, and outlives an upgrade. A hit would then
call private operators that are gone, or another back end's.
"""

import zlib
from pathlib import Path

from torch.compiler import config

from fcl_ext.ops.backend import forced_name
from fcl_ext.ops.library import build_info

_PACKAGE = Path(__file__).parent.parent
# The operators, and every layer below them.
_TRACED = ("*.py", "_common/*.py", "ops/**/*.py", "contrast/_operators.py")


def add_to_cache_key() -> None:
    paths = sorted(path for pattern in _TRACED for path in _PACKAGE.glob(pattern))
    checksum = zlib.crc32(b"".join(path.read_bytes() for path in paths))
    choice = forced_name() or ("cuda" if build_info()["cuda"] else "cpu")
    config.cache_key_tag += f"[fcl-ext {checksum:08x} {choice}]"
