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
from recipes import coding_rate, deep_cca, deep_lda, deep_tica, eeg_covariances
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


def in_own_units(modalities):
    """The peers' ridges are absolute."""
    return [z / z.var(0).mean().sqrt() for z in modalities]


@needs_cca_zoo
@pytest.mark.parametrize("widths", [(4, 4), (3, 7), (7, 1)], ids=str)
def test_deep_cca_is_cca_zoos(widths):
    from cca_zoo.deep.objectives import CCALoss

    z = modalities(*widths)
    expected = with_gradients(lambda *z: CCALoss()(in_own_units(z)), *z)
    assert_close(with_gradients(deep_cca.deep_cca_loss, *z), expected)


@needs_cca_zoo
@pytest.mark.parametrize("widths", [(3, 5), (2, 6, 4, 3)], ids=str)
def test_several_modalities_are_cca_zoos(widths):
    from cca_zoo.deep.objectives import GCCALoss
    from cca_zoo.linear import MCCA

    z, top = modalities(*widths), widths[0]
    expected = with_gradients(lambda *z: GCCALoss()(in_own_units(z)), *z)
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
    assert_parallel(
        deep_lda.lda_directions(z, labels, 2, 0.05 / z.var(0).mean().item()),
        doubles(expected["vectors"]),
    )


@pytest.mark.parametrize("name", ["tica", "weighted tica"])
def test_deep_tica_is_mlcolvars(name):
    z, expected = doubles(MLCOLVAR["z"]), MLCOLVAR[name]
    weights = doubles(MLCOLVAR["weights"]) if name == "weighted tica" else None

    def arguments(z):
        """With mlcolvar's ridge, which is absolute."""
        variances = z[:-1].T.cov(correction=0, aweights=weights).diagonal()
        return z[:-1], z[1:], weights, 1e-6 / variances.mean()

    found = with_gradients(lambda z: deep_tica.deep_tica_loss(*arguments(z)), z)
    assert_close(found, (doubles(expected["loss"]), doubles(expected["gradient"])))
    values, vectors = deep_tica.tica(*arguments(z))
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


@pytest.mark.parametrize("name", ["deep_cca_loss", "shared_loss", "save_loss", "deep_tica_loss"])
def test_the_units_do_not_matter(name):
    z = torch.randn(64, 3).double()
    assert_close(LOSSES[name](1e-6 * z), LOSSES[name](z))


def test_the_eeg_recipe_is_its_definition_on_singular_covariances_in_volts():
    trials, labels = eeg_covariances.made_up(torch.randn(5, 5))
    filters = eeg_covariances.csp_filters(trials, labels)
    filtered, kept = filters.T @ trials @ filters, [0, 1, 2, 3, 5, 6, 7, 8]
    definite = trials[:, kept][:, :, kept].double()
    # On some processors torch's covariance is not quite symmetric, and SciPy reads one triangle.
    definite = (definite + definite.mT) / 2
    first, second = (definite[labels == label].mean(0) for label in (0, 1))
    shares = scipy.linalg.eigvalsh(second, first + second)
    assert_close(
        filtered[labels == 1].mean(0), torch.tensor(shares).diag().float(), atol=1e-3, rtol=0
    )
    mean = eeg_covariances.riemannian_mean(definite, 1e-9)
    vectors = eeg_covariances.tangent_vectors(definite, mean)
    distances = [np.linalg.norm(np.log(scipy.linalg.eigvalsh(each, mean))) for each in definite]
    assert_close(vectors.norm(dim=1), doubles(distances))
    assert vectors.mean(0).norm() < 1e-8


# Bounds on the first figure that each prints, for the plain way, and on the last, for the recipe.
BOUNDS = {
    "coding_rate": (3, 14),
    "deep_cca": (0.6, 0.68),
    "deep_lda": (0.65, 0.95),
    "deep_tica": (0.2, 0.9),
    "eeg_covariances": (0.8, 0.9),
    "sliced_average_variance": (0.8, 0.95),
}


@pytest.mark.parametrize("name", sorted(path.stem for path in RECIPES.glob("*.py")))
def test_each_example_beats_the_plain_way(name, capsys, monkeypatch):
    monkeypatch.setattr(sys, "argv", [name])
    runpy.run_path(str(RECIPES / f"{name}.py"), run_name="__main__")
    plain, *_, recipe = map(float, re.findall(r"\d+\.\d+", capsys.readouterr().out))
    assert plain < BOUNDS[name][0]
    assert recipe > BOUNDS[name][1]
