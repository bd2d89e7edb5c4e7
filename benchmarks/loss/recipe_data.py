"""What the recipes' benchmarks share: the public data, and each loss beside its peer's.

DATA holds UCImultifeature/ (the CSV files in mvlearn 0.5.0), ala2/ (COLVAR_A and COLVAR_B of
luigibonati/masterclass-plumed) and MNIST/raw. mlcolvar pins older packages than it needs here,
and without opt_einsum its TICA forms an outer product for each frame:

    pip install --no-deps --target peers mlcolvar==1.3.1 lightning KDEpy opt_einsum
    PYTHONPATH=examples:peers python -m benchmarks.loss.recipe_results DATA
"""

import argparse
import sys
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from cca_zoo.deep.objectives import CCALoss, GCCALoss
from lightly.loss.emp_ssl_loss import tcr_loss
from mlcolvar.core.loss import autocorrelation_loss, fisher_discriminant_loss
from recipes import coding_rate, deep_cca, deep_lda, deep_tica
from torch import Tensor

from benchmarks.timing import RESULTS, machine, script


class Pair(NamedTuple):
    peer: Callable[..., Tensor]
    recipe: Callable[..., Tensor]


def states(z: Tensor) -> Tensor:
    """The first half of the molecule's frames is in one state, and the second in the other."""
    return torch.arange(len(z)) * 2 // len(z)


LOSSES = {
    "Deep CCA": Pair(lambda *z: CCALoss()(z), deep_cca.deep_cca_loss),
    "Several modalities": Pair(
        lambda *z: GCCALoss()(z), lambda *z: deep_cca.shared_loss(z, z[0].shape[1])
    ),
    "Deep LDA": Pair(
        lambda z: fisher_discriminant_loss(z, states(z), 2),
        lambda z: deep_lda.deep_lda_loss(z, states(z), 2),
    ),
    "Deep TICA": Pair(autocorrelation_loss, deep_tica.deep_tica_loss),
    "Coding rate": Pair(lambda z: tcr_loss(z, 0.2), lambda z: coding_rate.coding_rate(z).mean()),
}


def data_folder(description: str | None) -> Path:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder that recipe_data.py describes")
    return parser.parse_args().data


def digit_features(folder: Path) -> tuple[dict[str, Tensor], Tensor]:
    """Six sets of features of 2,000 digits, shuffled alike, and their labels."""
    order = np.random.default_rng(0).permutation(2000)
    tables = {
        name: np.loadtxt(folder / f"UCImultifeature/mfeat-{name}.csv", delimiter=",", skiprows=1)
        for name in ("fou", "fac", "kar", "pix", "zer", "mor")
    }
    features = {name: torch.tensor(table[order, :-1]).float() for name, table in tables.items()}
    return features, torch.tensor(tables["fou"][order, -1]).long()


def distances(folder: Path) -> Tensor:
    """``[2, 5001, 45]``: the distances between atoms, in each frame of each state."""
    runs = [np.loadtxt(folder / f"ala2/COLVAR_{state}")[:, 6:] for state in "AB"]
    return torch.tensor(np.stack(runs)).float()


def standardised(x: Tensor, like: Tensor | None = None) -> Tensor:
    deviation, mean = torch.std_mean((x if like is None else like).flatten(0, -2), 0)
    return (x - mean) / deviation


def write_page(title: str, *parts: str) -> None:
    peers = ", ".join(f"{name} {version(name)}" for name in ("cca-zoo", "mlcolvar", "lightly"))
    head = f"# {title}\n\nWritten by `python -m {script()}` on {machine()}, with {peers}.\n"
    text = "\n".join([head, *(part.rstrip() + "\n" for part in parts)])
    (RESULTS / f"{Path(sys.argv[0]).stem}.md").write_text(text, encoding="utf-8")
    print(text)
