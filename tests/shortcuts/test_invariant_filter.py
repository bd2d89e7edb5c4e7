import pickle

import pytest
import torch
from scipy.fft import dctn
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

from fcl_ext._pixels.frequencies import add_frequencies, low_frequencies
from fcl_ext.shortcuts import InvariantFilter

HALF_A_GREY_LEVEL = 0.5 / 255


def bits(rows, count, side=16):
    values = torch.randint(2, (rows, count, 1, 1), generator=torch.Generator().manual_seed(5))
    return values.float().expand(-1, -1, side, side)


@pytest.fixture
def views(scenes):
    """Two views that share most of a scene."""
    shared = scenes(600)
    return [shared + 0.5 * (scenes(600, seed=seed) - 0.5) for seed in (1, 2)]


@pytest.fixture
def with_bits(views):
    return [torch.cat([view, bits(600, 5)], 1) for view in views]


def test_low_frequencies_are_cosine_coefficients_and_add_up():
    images = torch.rand(3, 2, 6, 10, dtype=torch.float64)
    expected = dctn(images.numpy(), axes=(2, 3), norm="ortho")[..., :4, :4] / 60**0.5
    assert_close(low_frequencies(images, 4), torch.from_numpy(expected))
    amounts = torch.randn(3, 2, 3, 3, dtype=torch.float64)
    change = low_frequencies(add_frequencies(images, amounts) - images, 6)
    assert_close(change, torch.nn.functional.pad(amounts, (0, 3, 0, 3)))


def test_bits_go_and_the_picture_stays(with_bits):
    erase = InvariantFilter().fit(zip(*(view.split(250) for view in with_bits), strict=True))
    assert len(erase.ratios) == 5
    before = with_bits[0].clone()
    erased = erase(with_bits[0])
    assert torch.equal(with_bits[0], before)
    assert erased[:, 3:].std(0).max() < 1e-4
    assert_close(erased[:, :3], before[:, :3], rtol=0, atol=HALF_A_GREY_LEVEL)


def test_the_coordinates_hold_what_was_erased(with_bits):
    coordinates = InvariantFilter().fit([with_bits]).coordinates(with_bits[0])
    known, wanted = torch.cat([coordinates, torch.ones(600, 1)], 1), with_bits[0][:, 3:, 0, 0]
    assert_close(known @ torch.linalg.lstsq(known, wanted).solution, wanted, rtol=0, atol=1e-3)


def test_shortcuts_need_not_have_channels_of_their_own(with_bits):
    turn = torch.linalg.qr(torch.randn(8, 8, generator=torch.Generator().manual_seed(0))).Q
    mixed = [torch.einsum("ij,njhw->nihw", turn, view) for view in with_bits]
    erased = torch.einsum("ji,njhw->nihw", turn, InvariantFilter().fit([mixed])(mixed[0]))
    assert erased[:, 3:].std(0).max() < 1e-4
    assert_close(erased[:, :3], with_bits[0][:, :3], rtol=0, atol=HALF_A_GREY_LEVEL)


def test_a_gradient_is_found_and_erased_at_any_size(views):
    def ramp(side):
        wave = ((torch.arange(side) + 0.5) * torch.pi / side).cos()
        return bits(600, 1, side) * wave

    erase = InvariantFilter().fit([[torch.cat([view, ramp(16)], 1) for view in views]])
    assert len(erase.ratios) == 1
    larger = torch.cat([torch.rand(600, 3, 24, 24), ramp(24)], 1)
    assert erase(larger)[:, 3].std(0).max() < 1e-4


def test_columns_of_vectors_are_erased_too():
    noise = torch.randn(3, 300, 4, generator=torch.Generator().manual_seed(0))
    pair = [torch.cat([noise[0, :, :1], noise[view, :, 1:]], 1) for view in (1, 2)]
    erased = InvariantFilter().fit([pair])(pair[0])
    assert erased[:, 0].std() < 1e-4
    assert_close(erased[:, 1:], pair[0][:, 1:], rtol=0, atol=1e-4)


@pytest.mark.parametrize("value", [0.0, 0.3, 255.0])
def test_identical_images_hold_no_shortcut(value):
    images = torch.full((100, 3, 9, 9), value)
    assert not len(InvariantFilter().fit([(images, images)]).ratios)


def test_what_moves_is_left_alone_until_the_ratio_is_lowered(views):
    erase = InvariantFilter().fit([views])
    assert erase(views[0]) is views[0]
    assert erase.coordinates(views[0]).shape == (600, 0)
    assert len(InvariantFilter(ratio=5).fit([views]).ratios) > 0


def test_a_new_filter_loads_a_fitted_state(with_bits):
    fitted, loaded = InvariantFilter().fit([with_bits]), torch.nn.Sequential(InvariantFilter())
    loaded.load_state_dict(torch.nn.Sequential(fitted).state_dict())
    assert torch.equal(loaded(with_bits[0]), fitted(with_bits[0]))
    assert b"shortcuts._" not in pickle.dumps(fitted)


def test_autocast_leaves_no_trace_of_the_bits(with_bits):
    erase = InvariantFilter().fit([with_bits])
    with torch.autocast("cpu", torch.bfloat16):
        fitted_there = InvariantFilter().fit([with_bits])
        assert torch.equal(erase(with_bits[0]), fitted_there(with_bits[0]))
        assert erase(with_bits[0])[:, 3:].std(0).max() < 1e-4


def test_tf32_leaves_no_trace_of_the_bits(with_bits):
    allowed = set()

    class Spy(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            if func.overloadpacket.__name__.endswith("mm"):
                allowed.add(torch.backends.mkldnn.matmul.fp32_precision)
            return func(*args, **kwargs or {})

    erase = InvariantFilter().fit([with_bits])
    torch.set_float32_matmul_precision("high")
    try:
        with Spy():
            erase(with_bits[0])
    finally:
        torch.set_float32_matmul_precision("highest")
    assert allowed == {"ieee"}


def test_a_model_cast_to_a_half_type_keeps_the_fit_exact(with_bits):
    erase, inputs = InvariantFilter().fit([with_bits]), with_bits[0].bfloat16()
    expected = erase(inputs)
    assert expected.dtype == torch.bfloat16
    assert torch.equal(torch.nn.Sequential(erase).bfloat16()(inputs), expected)


IMAGES = torch.rand(40, 3, 8, 8)


@pytest.mark.parametrize(
    ("pairs", "message"),
    [
        ([], "2 images or more"),
        ([IMAGES], "pair of views"),
        ([(IMAGES, IMAGES[:5])], "one shape"),
        ([([IMAGES, IMAGES], IMAGES)], "but got list"),
        ([(IMAGES[0], IMAGES[0])], r"takes batches .* but got \[3, 8, 8\]"),
        ([(IMAGES.byte(), IMAGES.byte())], "floating point"),
        ([(IMAGES, IMAGES / 0)], "finite"),
        ([(IMAGES[:5], IMAGES[:5])], "at least 12 pairs"),
        ([(IMAGES, IMAGES), (IMAGES[:, :1], IMAGES[:, :1])], r"same channels, but have \[1, 3\]"),
    ],
)
def test_bad_samples_are_named(pairs, message):
    with pytest.raises(ValueError, match=message):
        InvariantFilter().fit(pairs)


def test_bad_inputs_are_named(with_bits):
    with pytest.raises(ValueError, match="fitted on 8 channels"):
        InvariantFilter().fit([with_bits])(IMAGES)
    with pytest.raises(ValueError, match="above 1"):
        InvariantFilter(ratio=float("nan"))
