import pytest
import torch

from fcl_ext.shortcuts import ChannelFilter
from fcl_ext.shortcuts._reliance import channel_groups, reliance


@pytest.fixture
def images(scenes):
    """Three colours, an unrelated picture, and a constant."""
    return torch.cat([scenes(256), scenes(256, seed=1)[:, :1], torch.ones(256, 1, 16, 16)], 1)


def weighing(*weights):
    return lambda images: (images * torch.tensor(weights)[:, None, None]).flatten(1)


def test_colours_are_one_group_even_where_all_images_share_a_layout(images):
    assert channel_groups(images + 5 * torch.eye(16)) == [[0, 1, 2], [3]]


def test_reliance_is_each_groups_share_of_the_variance(images):
    shares = reliance(weighing(1, 0, 0, 2, 9), images, [[0, 1, 2], [3], [4]])
    assert shares == pytest.approx([0.2, 0.8, 0], abs=0.02)


@pytest.mark.parametrize(
    ("weights", "hidden"), [((1, 1, 1, 5, 1), [3]), ((1, 1, 1, 1, 1), [0, 1, 2])]
)
def test_the_group_that_decides_is_hidden(images, weights, hidden):
    hide = ChannelFilter()
    hide.load_state_dict(ChannelFilter().fit(images, weighing(*weights)).state_dict())
    kept = [channel for channel in range(5) if channel not in hidden]
    assert hide(images)[:, hidden].std(0).max() == 0
    assert torch.equal(hide(images)[:, kept], images[:, kept])
    assert torch.equal(hide(images[0]), hide(images)[0])
    with pytest.raises(ValueError, match="fitted on 5 channels"):
        hide(images[:, :3])


def test_the_last_group_and_ignored_ones_stay(images):
    photographs = images[:, [0, 1, 2, 4]]
    assert ChannelFilter().fit(photographs, weighing(9, 1, 1, 1))(photographs) is photographs
    assert ChannelFilter().fit(images, weighing(0, 0, 0, 0, 0))(images) is images
