"""The single measurements, on inputs for which the answer is known."""

import pytest
import torch

from fcl_ext._images.data import Split
from fcl_ext.diagnosis.clusters import explain_clusters
from fcl_ext.diagnosis.inputs import find_invariants
from fcl_ext.diagnosis.palette import palette
from fcl_ext.diagnosis.parts import find_parts, name_channels
from fcl_ext.diagnosis.sensitivity import sensitivities
from fcl_ext.diagnosis.views import Pairs


@pytest.mark.parametrize("bits", [1, 4, 8])
def test_match_rate_of_a_code_among_far_louder_noise(bits):
    code = torch.randint(2, (4096, bits)).float()
    first, second = (torch.cat([code, 50 * torch.randn(4096, 8)], 1) for _ in range(2))
    # One over the number of images in the batch that share a code, on average.
    expected = 2**bits / 128 * (1 - (1 - 2**-bits) ** 128)
    assert Pairs(first, second, 128).match_rate() == pytest.approx(expected, abs=0.02)


def test_many_columns_of_noise_match_by_chance():
    assert Pairs(*torch.randn(2, 512, 200), 128).match_rate() < 3 / 128


def test_an_unmoved_difference_names_both_its_channels():
    views = torch.randn(2, 512, 4, 2, 2)
    views[:, :, 3, 0, 1] = views[:, :, 1, 0, 1] + torch.randn(512)
    unmoved = find_invariants(Pairs(*views, 128))
    assert (unmoved.count, unmoved.channels) == (1, [1, 3])
    assert unmoved.mean_share < 1e-3


def test_sensitivity_is_each_groups_share_of_the_variance():
    split = Split.of(torch.randint(256, (256, 4, 8, 8), dtype=torch.uint8), [0] * 256)
    weights = torch.tensor([1, 0, 2, 0])[:, None, None]
    groups = [range(2), range(2, 3), range(3, 4)]
    shares, _ = sensitivities(lambda x: (x * weights).flatten(1), split, groups, None, "cpu")
    assert shares == pytest.approx([0.2, 0.8, 0], abs=0.02)


def test_colours_have_their_names():
    colours = {"vivid red": (0.9, 0.1, 0.1), "pale blue": (0.6, 0.75, 0.95), "grey": (0.5,) * 3}
    images = torch.tensor(list(colours.values()))[:, :, None, None].expand(-1, -1, 70, 70)
    shares = palette(3).shares(images)
    assert [palette(3).names[at] for at in shares.argmax(1)] == list(colours)
    torch.testing.assert_close(shares.sum(1), torch.ones(3))


def test_channels_in_words():
    parts = find_parts(Split(torch.zeros(1, 4, 2, 2), None, torch.zeros(1, 5), None))
    assert name_channels([0, 2, 3, 4, 5, 8], parts) == (
        "channels 0 and 2 (red and blue), channel 3 (the digit channel) and "
        "channels 4–5 and 8 (random bits)"
    )


def test_ccpca_pictures_the_stroke_that_decides_and_not_a_louder_one():
    images, kinds = 0.05 * torch.randn(600, 1, 8, 8), torch.arange(600) % 3
    images[torch.arange(600), 0, 2 * kinds] += 0.5
    images[:, 0, 7] += 2 * torch.randn(600, 1)
    bits = torch.randint(2, (600, 100)).float()
    clusters = explain_clusters(torch.eye(3)[kinds], [images, bits], seed=0)
    assert len(clusters) == 3
    for cluster in clusters:
        (kind,) = kinds[cluster.rows].unique()
        assert cluster.weights[0][0].sum(1).argmax() == 2 * kind
        assert cluster.shares[0] > 0.9
        assert cluster.separation > 0.95


def test_features_that_differ_by_rounding_share_a_cluster():
    kinds = torch.arange(600) % 3
    features = torch.randn(3, 16)[kinds] * (1 + 1e-6 * torch.randn(600, 16))
    clusters = explain_clusters(features, [torch.randn(600, 1, 4, 4)], seed=0)
    assert [len(cluster.rows) for cluster in clusters] == [200] * 3
