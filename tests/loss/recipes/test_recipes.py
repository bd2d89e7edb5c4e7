"""Each recipe against an outside oracle, and run as its reader would run it."""

import json
import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.linalg
import torch
from recipes import coding_rate, deep_cca, deep_lda, deep_tica
from recipes import sliced_average_variance as save
from torch.nn.functional import normalize
from torch.testing import assert_close

RECIPES = Path(deep_cca.__file__).parent
# From record_mlcolvar.py.
MLCOLVAR = json.loads(Path(__file__).with_name("mlcolvar.json").read_text())
needs_cca_zoo = pytest.mark.skipif(sys.version_info < (3, 11), reason="cca-zoo needs Python 3.11")


def doubles(values):
    return torch.tensor(values, dtype=torch.float64)


def with_gradients(loss, *inputs):
    inputs = [each.clone().requires_grad_() for each in inputs]
    value = loss(*inputs)
    return value.detach(), *torch.autograd.grad(value, inputs)


def assert_parallel(found, expected):
    cosines = torch.cosine_similarity(found, torch.as_tensor(expected), dim=0)
    assert_close(cosines.abs(), torch.ones_like(cosines))


def modalities(*widths):
    shared = torch.randn(60, 3).double()
    return [1 + shared @ torch.randn(3, d).double() + torch.randn(60, d) for d in widths]


@needs_cca_zoo
@pytest.mark.parametrize("widths", [(4, 4), (3, 7), (7, 1)], ids=str)
def test_deep_cca_is_cca_zoos(widths):
    from cca_zoo.deep.objectives import CCALoss

    z = modalities(*widths)
    expected = with_gradients(lambda *z: CCALoss()(z), *z)
    assert_close(with_gradients(deep_cca.deep_cca_loss, *z), expected)


@needs_cca_zoo
@pytest.mark.parametrize("widths", [(3, 5), (2, 6, 4, 3)], ids=str)
def test_several_modalities_are_cca_zoos(widths):
    from cca_zoo.deep.objectives import GCCALoss
    from cca_zoo.linear import MCCA

    z, top = modalities(*widths), widths[0]
    expected = with_gradients(lambda *z: GCCALoss()(z), *z)
    assert_close(with_gradients(lambda *z: deep_cca.shared_loss(z, top), *z), expected)
    weights = MCCA(top).fit([each.numpy() for each in z]).weights_
    assert_parallel(torch.cat(deep_cca.shared_directions(z, top)), np.concatenate(weights))


def test_sliced_average_variance_is_its_definition():
    labels = torch.tensor([0] * 20 + [3] * 30 + [7] * 50)
    z = (torch.randn(100, 4) * (1 + labels[:, None] * torch.rand(4))).double() + 2
    # On standardised rows, the mean over classes of (I - their covariance) squared.
    whitener = scipy.linalg.inv(scipy.linalg.sqrtm(np.cov(z.numpy().T, bias=True)))
    classes = [z[labels == label].numpy() @ whitener for label in (0, 3, 7)]
    gaps = [np.eye(4) - np.cov(rows.T, bias=True) for rows in classes]
    kernel = np.average([gap @ gap for gap in gaps], 0, list(map(len, classes)))
    values, vectors = scipy.linalg.eigh(kernel)
    assert save.save_loss(z, labels, 0).item() == pytest.approx(-np.log1p(values).mean())
    assert_parallel(save.save_directions(z, labels, 2, 0), whitener @ vectors[:, [3, 2]])
    assert torch.autograd.gradcheck(
        lambda rows: save.save_loss(rows, labels), z.requires_grad_(), fast_mode=True
    )


def test_deep_lda_is_mlcolvars():
    z, labels, expected = doubles(MLCOLVAR["z"]), torch.tensor(MLCOLVAR["labels"]), MLCOLVAR["lda"]
    found = with_gradients(lambda z: deep_lda.deep_lda_loss(z, labels, 3), z)
    assert_close(found, (doubles(expected["loss"]), doubles(expected["gradient"])))
    assert_parallel(deep_lda.lda_directions(z, labels, 2), doubles(expected["vectors"]))


@pytest.mark.parametrize("name", ["tica", "weighted tica"])
def test_deep_tica_is_mlcolvars(name):
    z, expected = doubles(MLCOLVAR["z"]), MLCOLVAR[name]
    weights = doubles(MLCOLVAR["weights"]) if name == "weighted tica" else None
    found = with_gradients(lambda z: deep_tica.deep_tica_loss(z[:-1], z[1:], weights), z)
    assert_close(found, (doubles(expected["loss"]), doubles(expected["gradient"])))
    values, vectors = deep_tica.tica(z[:-1], z[1:], weights)
    assert_close(values, doubles(expected["values"]))
    assert_parallel(vectors, doubles(expected["vectors"]))


@pytest.mark.parametrize("shape", [(3, 40, 8), (2, 8, 40)], ids=str)
def test_the_coding_rate_is_lightlys(shape):
    from lightly.loss.emp_ssl_loss import tcr_loss

    z = normalize(torch.randn(shape).double(), dim=-1)
    found = with_gradients(lambda z: coding_rate.coding_rate(z, 0.3).mean(), z)
    assert_close(found, with_gradients(lambda z: tcr_loss(z, 0.3), z))


LOSSES = {
    "deep_cca_loss": lambda z: deep_cca.deep_cca_loss(*z.chunk(2)),
    "shared_loss": lambda z: deep_cca.shared_loss(z.chunk(4), 3),
    "save_loss": lambda z: save.save_loss(z, torch.arange(len(z)) % 2),
    "deep_lda_loss": lambda z: deep_lda.deep_lda_loss(z, torch.arange(len(z)) % 3, 3),
    "deep_tica_loss": lambda z: deep_tica.deep_tica_loss(z[:-1], z[1:]),
    "coding_rate": coding_rate.coding_rate,
}


@pytest.mark.parametrize("name", LOSSES)
def test_dead_and_repeated_columns_under_autocast_keep_their_gradient(name):
    z = 10 * torch.randn(64, 3).repeat(1, 3) * (torch.arange(9) > 1)
    expected = with_gradients(LOSSES[name], z.double())
    with torch.autocast("cpu"):
        value, gradient = with_gradients(LOSSES[name], z)
    assert gradient.any()
    assert_close((value, gradient), (expected[0], expected[1].float()))


# What each prints: a figure for the plain way, then one for the recipe, and the bounds on them.
BOUNDS = {
    "coding_rate": (3, 14),
    "deep_cca": (0.6, 0.68),
    "deep_lda": (0.65, 0.95),
    "deep_tica": (0.2, 0.9),
    "sliced_average_variance": (0.8, 0.95),
}


@pytest.mark.parametrize("name", sorted(path.stem for path in RECIPES.glob("*.py")))
def test_each_example_beats_the_plain_way(name, capsys):
    runpy.run_path(str(RECIPES / f"{name}.py"), run_name="__main__")
    plain, recipe = map(float, re.findall(r"\d+\.\d+", capsys.readouterr().out))
    assert plain < BOUNDS[name][0]
    assert recipe > BOUNDS[name][1]
