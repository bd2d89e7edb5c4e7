import pickle
import warnings

import pytest
import torch
from views import OBJECTIVES, assert_identical, assert_near, random_views, value_and_gradient

from fcl_ext import FisherLoss, reference


def labelled_loss(rows, labels, objective):
    """The definition, for normalised rows, reg 0.01 and margin 0.5."""
    within, between = reference.class_scatter(rows / rows.norm(dim=1, keepdim=True), labels)
    values = reference.generalized_eigh(between, within, 0.01)[0][1 - len(labels.unique()) :]
    rewards = {
        "margin": values[values < values[0] + 0.5],
        "trace": values,
        "pillai": values / (1 + values),
        "logdet": values.log1p(),
    }
    return -rewards[objective].mean()


def test_two_views_are_the_operator(device):
    views, options = random_views(3, 12, 5, device=device), (0.1, 2.0, "margin", False, False)
    assert_identical(FisherLoss()(*views), torch.ops.fcl.fisher_loss(*views))
    assert_identical(FisherLoss(*options)(*views), torch.ops.fcl.fisher_loss(*views, *options))


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize("shape", [(12, 5), (2, 6, 8), (4, 20)], ids=str)
def test_labels_that_pair_the_views_give_the_fused_loss(device, shape, objective):
    views, criterion = random_views(*shape, device=device), FisherLoss(objective=objective)
    labels = 10**12 + 7 * torch.arange(shape[-2], device=device)
    actual = value_and_gradient(criterion, views, labels=labels)
    assert_near(actual, value_and_gradient(criterion, views), 1e-8)


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize("d", [2, 6])
def test_labels_with_absent_and_single_member_classes(device, objective, d):
    rows = random_views(14, d, device=device)[:1]
    labels = torch.tensor([0, 2, 5] * 4 + [2, 9], device=device)
    actual = value_and_gradient(FisherLoss(0.01, 0.5, objective, True), rows, labels=labels)
    assert_near(actual, value_and_gradient(labelled_loss, rows, labels, objective), 1e-8)


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_more_views(device, objective):
    views = random_views(2, 9, 4, device=device).flatten(0, 1)
    labels = torch.arange(9, device=device).repeat(4)
    expected = value_and_gradient(lambda *z: labelled_loss(torch.cat(z), labels, objective), views)
    assert_near(value_and_gradient(FisherLoss(0.01, 0.5, objective, True), views), expected, 1e-8)


@pytest.mark.parametrize("kind", [list, tuple])
@pytest.mark.parametrize("count", [2, 3])
def test_views_may_come_as_one_list(kind, count):
    views = random_views(2, 9, 4).flatten(0, 1)[:count]
    assert_identical(FisherLoss()(kind(views)), FisherLoss()(*views))
    with pytest.raises(TypeError, match=f"but got {kind.__name__}"):
        FisherLoss()(kind(views), views[0])


def test_normalising_one_column_is_warned_of():
    z, labels = random_views(8, 1)[0], torch.arange(8) % 2
    for call in (lambda: FisherLoss()(z, labels=labels), lambda: torch.ops.fcl.fisher_loss(z, -z)):
        with pytest.warns(UserWarning, match="normalize=False"):
            call()
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert FisherLoss(normalize=False)(z, labels=labels) < 0


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_a_batch_of_one_class_has_no_loss(device, objective):
    rows, labels = random_views(6, 3, device=device)[:1], torch.full((6,), 4, device=device)
    loss, gradient = value_and_gradient(FisherLoss(objective=objective), rows, labels=labels)
    assert loss == 0
    assert not gradient.any()


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize("d", [3, 30])
def test_more_views_in_half_precision_with_a_nan(device, objective, d):
    views = random_views(2, 2, 5, d, dtype=torch.float16, device=device).flatten(0, 1)
    views[0, 1, 0, 0] = torch.nan
    with torch.autocast(device, torch.float16):
        loss = FisherLoss(objective=objective)(*views)
    assert loss.dtype == torch.float32
    assert_near(loss[0], FisherLoss(objective=objective)(*views[:, 0].double()), 1e-6)
    assert loss[1].isnan()


@pytest.mark.parametrize(("count", "top"), [(2, None), (3, 2)])
def test_compiles_and_exports_whole(device, count, top):
    torch.compiler.reset()
    views, criterion = (
        random_views(2, 9, 4, device=device).flatten(0, 1)[:count],
        FisherLoss(top=top),
    )
    given = {"weights": torch.rand(9, device=device)} if top else {}
    expected = value_and_gradient(criterion, views, **given)
    compiled = torch.compile(criterion, fullgraph=True, backend="aot_eager")
    for module in compiled, torch.export.export(criterion, (*views,), given).module():
        assert_near(value_and_gradient(module, views, **given), expected, 1e-12)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda z: FisherLoss()(z), "got 1 view"),
        (lambda z: FisherLoss()([z]), "got 1 view"),
        (lambda z: FisherLoss()([]), "got 0 view"),
        (lambda z: FisherLoss()(z[:1], z[:1]), r"got \[1, 3\]"),
        (lambda z: FisherLoss()(z[:1], z[:1], z[:1]), r"got \[1, 3\]"),
        (lambda z: FisherLoss()(z, z, z[:2]), r"got \[4, 3\] and \[2, 3\]"),
        (lambda z: FisherLoss()(z, torch.arange(4)), "labels="),
        (lambda z: FisherLoss()(z, labels=torch.arange(3)), r"got \[3\]"),
        (lambda z: FisherLoss(objective="max"), "got 'max'"),
        (lambda z: FisherLoss(reg=-1), "got -1"),
        (lambda z: FisherLoss(top=0), "top must be at least 1, but got 0"),
        (lambda z: FisherLoss()(z, z, weights=z[:, :1]), r"weights must have shape \[4\]"),
        (lambda z: FisherLoss()(z, z, weights=z[:, 0].to("meta")), "got cpu and meta"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call(torch.randn(4, 3))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda z: FisherLoss(top=2.5), "top must be a whole number or None, but got 2.5"),
        (lambda z: FisherLoss()(z, z, weights=[1] * 4), "weights as a tensor, but got list"),
        (lambda z: FisherLoss()(z, labels=[1] * 4), "labels as a tensor, but got list"),
        (lambda z: FisherLoss()(z, z, weights=1j * z[:, 0]), "got torch.complex64"),
    ],
)
def test_arguments_of_a_wrong_type(call, message):
    with pytest.raises(TypeError, match=message):
        call(torch.randn(4, 3))


def test_a_module_pickled_before_there_was_top():
    stored, views = FisherLoss(objective="trace"), random_views(2, 9, 4).flatten(0, 1)
    del stored.top
    criterion = pickle.loads(pickle.dumps(stored))
    assert_identical(criterion(*views), FisherLoss(objective="trace")(*views))
    assert "top=None" in repr(criterion)


def test_a_negative_label_is_not_a_class(device, backend):
    rows, labels = torch.randn(4, 3, device=device), torch.tensor([0, 1, -100, 1], device=device)
    if backend == "cuda":
        assert FisherLoss()(rows, labels=labels).isnan()
        return
    with pytest.raises(RuntimeError, match="got -100"):
        FisherLoss()(rows, labels=labels)


@pytest.mark.parametrize("count", [1, 2])
def test_views_stacked_in_the_middle_get_a_call_that_works(count):
    z, labels = torch.randn(8, count, 4), torch.arange(8) % 2
    with pytest.raises(ValueError, match=r"criterion\(z\.unbind\(1\), labels=labels\)"):
        FisherLoss()(z, labels=labels)
    with pytest.raises(ValueError, match=r"criterion\(z\.unbind\(1\)\)"):
        FisherLoss()(z)
    expected = FisherLoss()(z.flatten(0, 1), labels=labels.repeat_interleave(count))
    torch.testing.assert_close(FisherLoss()(z.unbind(1), labels=labels), expected)


@pytest.mark.parametrize("labels", [None, torch.zeros(1).long()])
def test_a_last_batch_of_one_says_what_to_write(labels):
    with pytest.raises(ValueError, match="drop_last=True"):
        FisherLoss()(*torch.randn(2, 1, 4), labels=labels)
