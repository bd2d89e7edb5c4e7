import pytest
import torch

from fcl_ext.shortcuts import ChannelFilter, channel_groups


@pytest.fixture
def images(scenes):
    """Three colours, an unrelated picture, and a constant."""
    return torch.cat([scenes(256), scenes(256, seed=1)[:, :1], torch.ones(256, 1, 16, 16)], 1)


def test_colours_are_one_group_even_where_all_images_share_a_layout(images):
    assert channel_groups(images + 5 * torch.eye(16)) == [[0, 1, 2], [3]]
    assert channel_groups(images[:, [3, 0, 4, 1]]) == [[0], [1, 3]]
    assert channel_groups(images[:1]) == channel_groups(images[:1].repeat(7, 1, 1, 1)) == []


def test_a_channel_that_resembles_two_groups_joins_them(images):
    assert channel_groups(torch.cat([images, images[:, :1] + images[:, 3:4]], 1)) == [
        [0, 1, 2, 3, 5]
    ]


def test_hidden_channels_are_zero_and_the_others_stay(images):
    hide = ChannelFilter()
    assert hide(images) is images
    hide.load_state_dict(ChannelFilter([3, 1]).state_dict())
    assert not hide(images)[:, [1, 3]].any()
    assert torch.equal(hide(images)[:, [0, 2, 4]], images[:, [0, 2, 4]])
    assert torch.equal(hide(images[0]), hide(images)[0])
