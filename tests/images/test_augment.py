import pytest
import torch
from torch.nn.functional import affine_grid, grid_sample
from torch.testing import assert_close
from torchvision.transforms.functional import gaussian_blur, rgb_to_grayscale

from fcl_ext._images import augment
from fcl_ext._images.augment import Augment


@pytest.mark.parametrize("flip", [False, True])
def test_crops_equal_grid_sample(flip, device):
    images = torch.rand(6, 3, 17, 17, device=device)
    top, height, left, width = augment._boxes(torch.rand(4, 6, device=device), 0.08)
    if flip:
        left, width = left + width, -width
    zero = torch.zeros_like(top)
    theta = torch.stack([width, zero, 2 * left + width - 1, zero, height, 2 * top + height - 1], 1)
    grid = affine_grid(theta.view(6, 2, 3), list(images.shape), align_corners=False)
    expected = grid_sample(images, grid, padding_mode="border", align_corners=False)
    assert_close(augment.resized_crop(images, top, height, left, width), expected)


def test_boxes_lie_inside_and_span_the_areas_and_aspects():
    top, height, left, width = augment._boxes(torch.rand(4, 5000), 0.2)
    assert min(top.min(), left.min()) >= -1e-6
    assert max((top + height).max(), (left + width).max()) <= 1 + 1e-6
    assert [float(x) for x in (height * width).aminmax()] == pytest.approx([0.2, 1], abs=0.01)
    assert [float(x) for x in (width / height).aminmax()] == pytest.approx([3 / 4, 4 / 3], abs=0.01)


def test_blur_equals_torchvisions_away_from_the_edge():
    images = torch.rand(2, 3, 64, 64)
    blurred = augment.blur(images, torch.tensor([1.5, 1e-3]))
    assert_close(blurred[0, :, 3:-3, 3:-3], gaussian_blur(images[0], 7, 1.5)[:, 3:-3, 3:-3])
    assert torch.equal(blurred[1], images[1])


def test_chroma_is_kept_or_removed():
    images = torch.rand(2, 3, 5, 5)
    turned = augment.turn_chroma(images, torch.tensor([1.0, 0.0]), torch.tensor([0.0, 0.3]))
    assert_close(turned[0], images[0])
    assert_close(turned[1], rgb_to_grayscale(images[1], 3), atol=1e-3, rtol=0)


@pytest.mark.parametrize("shape", [(1, 16, 16), (3, 16, 16), (3, 40, 40)])
def test_simclr_views_differ_per_image_and_stay_in_range(shape, device):
    images = torch.rand(1, *shape, device=device).repeat(200, 1, 1, 1)
    before = images.clone()
    views = Augment("simclr", 0.2)(images, torch.Generator().manual_seed(0))
    assert torch.equal(images, before)
    assert len(views.flatten(1).unique(dim=0)) == 200
    assert 0 <= views.min() <= views.max() <= 1 + 1e-6
    if shape[0] == 3:
        assert 20 < (views.std(1).amax((1, 2)) < 1e-4).sum() < 60
