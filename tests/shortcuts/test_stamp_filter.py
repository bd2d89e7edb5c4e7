import pytest
import torch
from torch.testing import assert_close

from fcl_ext.shortcuts import StampFilter


def marks(rows):
    """A code of six squares near one corner, each on or off."""
    code = torch.randint(2, (rows, 1, 2, 3), generator=torch.Generator().manual_seed(3))
    overlay = torch.zeros(rows, 1, 16, 16)
    overlay[:, :, 1:7:3, 1:10:3] = code.float()
    return 1.5 * overlay


def test_a_stamp_goes_and_the_scene_stays(scenes):
    clean, overlay = scenes(1000), marks(1000)
    erase = StampFilter().fit((clean + overlay).split(300))
    assert len(erase.ratios) == 6
    # The overlay's slowest waves stay.
    assert erase(overlay).square().sum() < 0.1 * overlay.square().sum()
    assert (erase(clean) - clean).var() < 0.1 * clean.var()


def test_it_takes_one_image_or_larger_ones_and_loads_a_fitted_state(scenes):
    images = scenes(1000) + marks(1000)
    fitted, erase = StampFilter().fit([images]), StampFilter()
    erase.load_state_dict(fitted.state_dict())
    assert_close(erase(images[0]), fitted(images)[0])
    larger = torch.nn.functional.interpolate(marks(50), scale_factor=2)
    assert erase(larger).square().sum() < 0.5 * larger.square().sum()
    with torch.autocast("cpu", torch.bfloat16):
        assert torch.equal(StampFilter().fit([images])(images), erase(images))
    with pytest.raises(ValueError, match="at least 16 pixels"):
        erase(images[..., :8])


@pytest.mark.parametrize("count", [2, 30, 1000])
def test_scenes_alone_are_left_alone(scenes, count):
    images = scenes(count)
    assert StampFilter().fit([images])(images) is images


def test_flat_images_and_a_mark_that_all_share_hold_no_stamp(scenes):
    flat = torch.rand(1000, 3, 1, 1).expand(-1, -1, 16, 16)
    for images in (flat, flat * 0, scenes(1000) + marks(4).amax(0)):
        assert not len(StampFilter().fit([images]).ratios)


def test_images_that_are_not_in_batches_are_named(scenes):
    with pytest.raises(ValueError, match=r"takes batches .* but got \[3, 16, 16\]"):
        StampFilter().fit(scenes(10))
