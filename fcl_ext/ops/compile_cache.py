"""Keeps ``torch.compile`` from reusing what another version of the operators expanded to.

Its cache on disk knows a public operator by name alone, and outlives an upgrade. A hit would then
call private operators that are gone, or another back end's.
"""

import os
import zlib
from pathlib import Path

from torch.compiler import config

from fcl_ext.ops.library import build_info


def add_to_cache_key() -> None:
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    choice = os.environ.get("FCL_EXT_BACKEND") or ("cuda" if build_info()["cuda"] else "cpu")
    config.cache_key_tag += f"[fcl-ext {zlib.crc32(sources):08x} {choice}]"
