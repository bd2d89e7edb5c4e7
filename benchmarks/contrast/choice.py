"""Whether α chosen without labels finds a known answer, beside `contrastive` and gcPCA.

Needs `pip install contrastive generalized-contrastive-pca h5py`.
"""

import argparse
import time
import warnings
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from pathlib import Path

import contrastive
import numpy as np
from generalized_contrastive_PCA import gcPCA
from joblib import Memory
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.preprocessing import scale

from benchmarks.contrast.cases import LEADING_GENES, Case, cells, digits_on_flowers, mice
from benchmarks.timing import RESULTS, machine, markdown_table, shape_name
from fcl_ext import CPCA

CASES: dict[str, Callable[[Path], Case]] = {
    "mice": mice,
    "digits on flowers": partial(digits_on_flowers, ink=1),
    "faint digits on flowers": partial(digits_on_flowers, ink=0.3),
    "cells": cells,
}
# The target's projections, [n, 2], and the first component's loadings.
View = tuple[np.ndarray, np.ndarray]


def ours(case: Case, alpha: str) -> Callable[[], list[View]]:
    model = CPCA(alpha=alpha, scaling=case.scaling).fit(case.target, background=case.background)
    return lambda: [(model.transform(case.target), model.components_[0])]


def whole_path(case: Case) -> Callable[[], list[View]]:
    model = CPCA(alpha=0, scaling=case.scaling).fit(case.target, background=case.background)
    rows, path = (case.target - model.mean_) / model.scale_, model.path()
    return lambda: [(rows @ each.T, each[0]) for each in path.components]


def contrastive_views(case: Case) -> Callable[[], list[View]]:
    model = contrastive.CPCA(standardize=case.scaling != "none")
    views = [np.real(each) for each in model.fit_transform(case.target, case.background)]

    def with_loadings() -> list[View]:
        # It keeps no loadings, and cuts wide data to 1,000 principal components.
        reduced = np.vstack([model.fg, model.bg])
        rows = np.vstack([each - each.mean(0) for each in (case.target, case.background)])
        scores = reduced @ np.linalg.lstsq(model.fg, np.array(views)[:, :, 0].T, rcond=1e-9)[0]
        loadings = rows.T @ np.linalg.lstsq(rows @ rows.T, scores, rcond=1e-12)[0]
        return list(zip(views, loadings.T, strict=True))

    return with_loadings


def gcpca(case: Case) -> Callable[[], list[View]]:
    model = gcPCA(method="v4", normalize_flag=case.scaling != "none")
    model.fit(*(each - each.mean(0) for each in (case.target, case.background)))
    loadings = np.real(model.loadings_[:, :2])
    return lambda: [(model.Ra @ loadings, loadings[:, 0])]


METHODS = {
    "best of 40 values of α, chosen with the answer": whole_path,
    '`alpha="auto"`': partial(ours, alpha="auto"),
    '`alpha="ratio"`': partial(ours, alpha="ratio"),
    '`alpha="trace_ratio"`': partial(ours, alpha="trace_ratio"),
    "`contrastive`, the best of its four views": contrastive_views,
    "gcPCA, v4": gcpca,
}


def accuracy(case: Case, view: View) -> float:
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    return cross_val_score(LogisticRegression(), scale(view[0]), case.labels, cv=folds).mean()


def ranks(case: Case, view: View) -> list[int]:
    order = [case.features[at] for at in np.argsort(-np.abs(view[1]))]
    return [1 + order.index(gene) for gene in LEADING_GENES]


def cell(root: Path, data: str, method: str) -> str:
    case, fit = CASES[data](root), METHODS[method]
    if case.labels is None and fit is whole_path:
        return "not run"
    start = time.perf_counter()
    views = fit(case)
    seconds = f"{float(f'{time.perf_counter() - start:.2g}'):g} s"
    if case.labels is None:
        best = min((ranks(case, view) for view in views()), key=max)
        return f"{' / '.join(f'{rank:,}' for rank in best)} ({seconds})"
    return f"{max(accuracy(case, view) for view in views()):.3f} ({seconds})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_root", type=Path, help="laid out as docs/contrast-methods.md says")
    parser.add_argument("--cache", type=Path, help="keeps finished cells, so that a run can resume")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    for fit in METHODS.values():
        fit(mice(args.data_root))  # The first call loads libraries.
    cached = Memory(args.cache, verbose=0).cache(cell)
    table = [[name, *(cached(args.data_root, data, name) for data in CASES)] for name in METHODS]
    shapes = [
        shape_name(len(case.target) + len(case.background), case.target.shape[1])
        for case in (load(args.data_root) for load in CASES.values())
    ]
    (RESULTS / "contrast_choice.md").write_text(
        f"# Choosing α without labels\n\n`python -m benchmarks.contrast.choice DATA_ROOT`; "
        f"{machine()};\n`contrastive` {version('contrastive')}, gcPCA "
        f"{version('generalized-contrastive-pca')}.\n\n"
        "For the mice's genotypes and the digits 0 to 2, a cell has the five-fold accuracy of a\n"
        "logistic regression on two components. For the log-normalised cells it has the ranks of\n"
        f"{', '.join(LEADING_GENES)} in the first component. Times are of one fit in float64.\n"
        "The mice are standardised, each package in its own way, and the others only centred.\n"
        "Faint digits have 0.3 of full brightness.\n\n"
        + markdown_table(["method", *CASES], [["rows × features", *shapes], *table])
    )


if __name__ == "__main__":
    main()
