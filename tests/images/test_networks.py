import pytest
import torch

from fcl_ext._images.networks import Network


@pytest.mark.parametrize(
    ("name", "side", "features", "stride"), [("resnet18", 96, 512, 2), ("resnet50", 8, 2048, 1)]
)
def test_resnets_take_any_channels_and_suit_their_stem_to_the_size(name, side, features, stride):
    encoder, width = Network(name).build([5, side, side])
    assert encoder(torch.rand(2, 5, side, side)).shape == (2, features) == (2, width)
    assert encoder.conv1.stride == (stride, stride)
