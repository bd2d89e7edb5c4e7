"""Three contrasts whose answer is known. docs/contrast-methods.md names the data."""

import csv
import gzip
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy.sparse import csr_array

LEADING_GENES = ("CXCL10", "CCL8", "APOBEC3A")


class Case(NamedTuple):
    target: np.ndarray
    background: np.ndarray
    scaling: str
    labels: np.ndarray | None = None  # of the target's rows, which no method is shown
    features: tuple[str, ...] = ()


def mice(root: Path) -> Case:
    """The cPCA paper's example: shocked mice of two genotypes, against controls."""
    path = root / "tables/mice_protein/Data_Cortex_Nuclear.csv"
    with path.open(newline="", encoding="utf-8-sig") as file:
        header, *rows = csv.reader(file)
    groups = np.array([row[-1] for row in rows])
    values = np.array([[cell or "nan" for cell in row[1:-4]] for row in rows], float)
    shocked = np.isin(groups, ["c-SC-s", "t-SC-s"])
    sets = values[shocked], values[groups == "c-CS-s"]
    target, background = (np.where(np.isnan(each), np.nanmean(each, 0), each) for each in sets)
    return Case(target, background, "pooled", groups[shocked], tuple(header[1:-4]))


def digits_on_flowers(root: Path, ink: float, seed: int = 0, count: int = 1500) -> Case:
    """Digits 0 to 2, of brightness ``ink``, drawn over photographs, against other photographs."""
    rng = np.random.default_rng(seed)
    paths = sorted((root / "flower_photos").glob("*/*.jpg"))
    chosen = (Image.open(paths[at]) for at in rng.permutation(len(paths))[: 2 * count])
    photos = np.array([np.ravel(each.convert("L").resize((28, 28))) for each in chosen]) / 255

    def idx(name: str, header: int) -> np.ndarray:
        return np.frombuffer(gzip.decompress((root / "mnist" / name).read_bytes())[header:], "u1")

    labels = idx("t10k-labels-idx1-ubyte.gz", 8)
    drawn = rng.permutation(np.flatnonzero(labels < 3))[:count]
    digits = idx("t10k-images-idx3-ubyte.gz", 16).reshape(-1, 784)[drawn] / 255
    return Case(photos[:count] + ink * digits, photos[count:], "none", labels[drawn])


def cells(root: Path, genes: int | None = None) -> Case:
    """Blood cells given interferon, against controls; all genes, or those that vary most."""
    import h5py

    with h5py.File(root / "kang_ifnb_2000.h5ad") as file:
        parts = tuple(file["X"][name][:] for name in ("data", "indices", "indptr"))
        counts = csr_array(parts, tuple(file["X"].attrs["shape"])).toarray().astype(float)
        names, condition = file["var/_index"].asstr()[:], file["obs/condition"]
        control = condition["categories"].asstr()[:][condition["codes"][:]] == "ctrl"
    values = np.log1p(counts * (1e4 / counts.sum(axis=1, keepdims=True)))
    kept = np.sort(np.argsort(-values.var(axis=0))[:genes])
    values = values[:, kept]
    return Case(values[~control], values[control], "none", features=tuple(names[kept]))
