"""`write` stores a run, estimators and reports here, and `open` checks them in another version."""

import pickle
import sys
from pathlib import Path

import numpy as np
from sklearn.datasets import load_wine

from fcl_ext.cli import main
from fcl_ext.contrast import CCPCA, CPCA

X, y = load_wine(return_X_y=True)
TRAIN = ["train", "--out", "run", "--steps", "20", "--device", "cpu"]
REPORTS = [["contrast", "--out", "contrast"], ["diagnose", "run", "--out", "diagnosis"]]


def embedding(name: str) -> np.ndarray:
    assert not main(["embed", "run", "--out", name])
    return np.genfromtxt(name, delimiter=",", skip_header=1)


if sys.argv[1] == "write":
    assert not main(TRAIN)
    models = [CCPCA().fit(X, y), CPCA(alpha=2.0).fit(X[y > 0], background=X[y == 0])]
    results = [embedding("old.csv"), *(model.transform(X) for model in models)]
    Path("stored.pickle").write_bytes(pickle.dumps((models, results)))
else:
    models, results = pickle.loads(Path("stored.pickle").read_bytes())
    found = [embedding("new.csv"), *(model.transform(X) for model in models)]
    for new, old in zip(found, results, strict=True):
        assert np.isfinite(old).any()
        np.testing.assert_allclose(new, old, rtol=1e-5, atol=1e-6)
    assert not main(["evaluate", "run", "--out", "evaluated"])
    assert not main([*TRAIN, "--resume"])
    print("The run and the estimators open, and give the same numbers.")
# The second time, each replaces what the other version wrote.
assert not any(map(main, REPORTS))
