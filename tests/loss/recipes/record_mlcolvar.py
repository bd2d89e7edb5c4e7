"""Writes mlcolvar.json. mlcolvar pins an older scikit-learn and pydantic than the tests have.

pip install --no-deps --target peers mlcolvar==1.3.1 lightning KDEpy
PYTHONPATH=peers python tests/loss/recipes/record_mlcolvar.py
"""

import json
from importlib.metadata import version
from pathlib import Path

import torch
from mlcolvar.core.loss import autocorrelation_loss, fisher_discriminant_loss
from mlcolvar.core.stats import LDA, TICA


def record(loss, z, values_and_vectors):
    values, vectors = values_and_vectors
    found = {"loss": loss, "gradient": torch.autograd.grad(loss, z)[0]}
    return {key: x.tolist() for key, x in (found | {"values": values, "vectors": vectors}).items()}


torch.set_default_dtype(torch.float64)
torch.manual_seed(0)
labels = torch.tensor([0] * 4 + [1] * 5 + [2] * 9)
z = (0.2 * torch.randn(18, 4).cumsum(0)).round(decimals=3).requires_grad_()
now, later, weights = z[:-1], z[1:], torch.rand(17).round(decimals=3)
lda, tica = LDA(4, 3), TICA(4)
lda.sw_reg = 0.05
recorded = {
    "mlcolvar": version("mlcolvar"),
    "z": z.tolist(),
    "labels": labels.tolist(),
    "weights": weights.tolist(),
    "lda": record(fisher_discriminant_loss(z, labels, 3), z, lda.compute(z, labels)),
    "tica": record(autocorrelation_loss(now, later), z, tica.compute([now, later])),
    "weighted tica": record(
        autocorrelation_loss(now, later, weights, weights),
        z,
        tica.compute([now, later], [weights, weights]),
    ),
}
Path(__file__).with_name("mlcolvar.json").write_text(json.dumps(recorded) + "\n")
