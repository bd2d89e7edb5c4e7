"""The inputs of the contrast benchmarks."""

import gzip
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

# The shapes of Table 1 in the supplement of Fujiwara, Kwon and Ma.
SHAPES = [(n, d) for n in (100, 1_000, 10_000, 100_000) for d in (10, 100, 1_000)]
ALPHAS = torch.cat([torch.zeros(1), torch.logspace(-1, 1, 39)])


def uniform(n: int, d: int) -> tuple[Tensor, Tensor]:
    """A cluster and a rest of equal size, in float32 from -1 to 1."""
    rows = torch.rand(n, d, generator=torch.Generator().manual_seed(0)).mul_(2).sub_(1)
    return rows[: n // 2], rows[n // 2 :]


def mnist(folder: Path) -> tuple[np.ndarray, np.ndarray]:
    """All 70,000 images and labels, as bytes, from the four .gz files."""

    def read(kind: str, header: int) -> np.ndarray:
        files = (folder / f"{part}-{kind}-ubyte.gz" for part in ("train", "t10k"))
        contents = (gzip.decompress(file.read_bytes()) for file in files)
        return np.concatenate([np.frombuffer(each, np.uint8, offset=header) for each in contents])

    return read("images-idx3", 16).reshape(-1, 784), read("labels-idx1", 8)


def milliseconds(seconds: float) -> str:
    return f"{float(f'{1e3 * seconds:.3g}'):,g}"
