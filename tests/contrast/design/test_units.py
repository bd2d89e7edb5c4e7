"""Verdicts across donors: finding the unit, holding it out, and taking out its level."""

import anndata
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from fcl_ext import CCPCA, CPCA
from fcl_ext.contrast import validate
from fcl_ext.contrast._design.finding import Annotations
from fcl_ext.contrast._design.study import Study
from fcl_ext.contrast._inputs import as_rows

pytestmark = pytest.mark.filterwarnings("ignore::anndata.ImplicitModificationWarning")


def cells(frame):
    return anndata.AnnData(frame.filter(like="x"), frame[["arm", "donor"]])


def anything_holds(found):
    return found.holds.any() or found.shift.holds.any()


@pytest.mark.parametrize("model", [CCPCA(alphas=[0, 2]), CPCA(alpha=1, background_label="b")])
def test_donors_that_merely_differ_show_nothing(donors, model):
    tables = [cells(donors(5, False, rows=12, seed=seed)) for seed in range(10)]
    assert sum(anything_holds(validate(model, each, "arm")) for each in tables) <= 1
    assert anything_holds(validate(model, tables[0], "arm", groups="none"))


@pytest.mark.parametrize("scaling", ["pooled", "separate"])
def test_pairs_show_what_the_donors_levels_hide(donors, scaling):
    data = cells(donors(8, True, shift=1, programme=2))
    model = CPCA(background_label="b", scaling=scaling)
    found = validate(model, data, "arm")
    assert (found.groups, len(found.units)) == ("donor", 8)
    assert found.holds.tolist() == [True, False]
    assert (found.unit_values[0, 0] > found.unit_values[0, 1]).all()
    assert found.shift.holds[0]
    assert found.shift.leading[0][0] == 0
    if scaling == "pooled":
        assert (model.fit(data, "arm").components_[0, 1:4] ** 2).sum() > 0.9


def test_a_programme_of_one_donor_does_not_hold(donors):
    frame = donors(6, True, rows=60)
    own = (frame["donor"] == "D0") & (frame["arm"] == "a")
    frame.loc[own, ["x1", "x2"]] += 8 * np.random.default_rng(0).normal(size=(60, 1))
    model, data = CPCA(1, alpha=1, background_label="b"), cells(frame)
    assert not validate(model, data, "arm").holds[0]


def test_an_axis_holds_across_unpaired_donors(donors):
    found = validate(CCPCA(), cells(donors(8, False, shift=40, rows=10)), "arm")
    assert found.holds.any()
    assert found.shift.holds.all()


def test_three_against_three_can_show_a_shift_but_no_component(donors):
    found = validate(CPCA(background_label="b"), cells(donors(3, False, shift=100)), "arm")
    assert found.shift.holds[0]
    assert found.too_small.all()


def test_every_way_to_give_the_unit_agrees(donors):
    frame = donors(4, True, shift=1, programme=2).sample(frac=1, random_state=0)
    x, ids, is_target = frame.filter(like="x"), frame["donor"], frame["arm"] == "a"
    marked = CPCA(alpha=2, background_label="b")
    expected = validate(marked, cells(frame), "arm", groups="donor")
    stacked = pd.concat([ids[is_target], ids[~is_target]]).tolist()
    first, second = cells(frame[is_target]), cells(frame[~is_target])
    for found in (
        validate(marked, x, frame["arm"], groups=ids),
        validate(CPCA(alpha=2), x[is_target], background=x[~is_target], groups=stacked),
        validate(CPCA(alpha=2), first, background=second, groups="donor"),
    ):
        assert_allclose(found.p_values, expected.p_values, 1e-4)
        assert_allclose(found.shift.p_values, expected.shift.p_values)


def test_a_given_alpha_is_the_papers_fit_unless_groups_are_given(donors):
    frame = donors(4, True, programme=2)
    model, x = CPCA(alpha=2, background_label="b"), frame.filter(like="x")
    plain = model.fit(x, frame["arm"]).components_
    assert_array_equal(model.fit(cells(frame), "arm").components_, plain)
    centred = x - x.groupby([frame["arm"], frame["donor"]]).transform("mean")
    expected = model.fit(centred, frame["arm"]).components_
    assert_allclose(model.fit(cells(frame), "arm", groups="donor").components_, expected, atol=1e-9)


def test_levels_come_out_of_sparse_rows_without_a_copy(donors, in_rows):
    frame = donors(4, True, programme=2)
    x, model = frame.filter(like="x").to_numpy().clip(0), CPCA(alpha=2, background_label="b")
    means = pd.DataFrame(x).groupby([frame["arm"], frame["donor"]]).transform("mean")
    expected = model.fit(x - means.to_numpy(), frame["arm"]).components_
    model.fit(sparse.csr_array(x), frame["arm"], groups=frame["donor"])
    assert not model._has_covariances
    assert_allclose(model.components_, expected, atol=1e-6)


def test_rows_without_a_label_are_in_neither_set(wine):
    x, y = wine
    labels = pd.array(np.where(y == 0, "control", "treated"), "string")
    labels[y == 1] = pd.NA
    model = CPCA(alpha=1, background_label="control").fit(x, labels)
    expected = CPCA(alpha=1).fit(x[y == 2], background=x[y == 0])
    assert_allclose(model.components_, expected.components_, atol=1e-12)


def study(frame, **obs):
    index = obs.pop("index", None)
    arms = (frame["arm"] == "b").to_numpy().astype(int)
    notes = pd.DataFrame({"arm": frame["arm"], **obs}).set_axis(
        frame.index if index is None else index
    )
    return Study.of(
        [as_rows(frame.filter(like="x"), "X")], arms, Annotations(notes, {}, ["arm"]), None
    )


def test_the_unit_is_found_by_its_name_or_its_effect(donors):
    frame = donors(4, False).sample(frac=1, random_state=0)
    ids, rng = frame["donor"], np.random.default_rng(0)
    chance = "P" + pd.Series(rng.integers(0, 6, len(ids)), ids.index).astype(str)
    numbered = ids + "_" + frame.index.astype(str)
    barcodes = ["".join(rng.choice([*"ACGT"], 12)) + f"-{each[1:]}" for each in ids]
    for obs, column, count in [
        ({"Patient ID": chance}, "Patient ID", 6),
        ({"donor": ids, "sample": ids + chance, "cell_type": chance}, "donor", 8),
        ({"MouseID": numbered}, "MouseID", 8),
        ({"index": barcodes}, "the rows' names", 8),
        ({"who": ids}, "who", 8),
        ({"batch": ids}, "batch", 8),
        ({"sample": frame["arm"]}, "sample", 2),
    ]:
        units = study(frame, **obs).units
        assert (units.column, len(units.names)) == (column, count)
    for obs in [
        {"cell_type": ids, "leiden": ids, "donor_sex": ids},
        {"batch": chance, "who": chance},
        {"sample_id": frame["arm"] + "_" + frame.index.astype(str)},
    ]:
        found = study(frame, **obs)
        assert found.units is found.doubt is None
    assert "'donor', 'patient'" in study(frame, donor=ids, patient=chance).doubt


@pytest.mark.parametrize("levels", [1, 0.15])
def test_repeated_measurements_without_a_unit_get_no_verdict(donors, levels):
    frame = donors(3, False, rows=80, seed=1)
    x = frame.filter(like="x")
    x = x - (1 - levels) * x.groupby(frame["donor"]).transform("mean")
    with pytest.warns(UserWarning, match="No verdict. Neighbouring rows.*groups="):
        found = validate(CCPCA(alphas=[0, 2]), x, frame["arm"])
    assert not anything_holds(found)
    assert not found.too_small.any()


def test_two_donors_an_arm_are_not_taken_for_a_difference_of_the_arms(donors):
    for seed in range(12):
        frame = donors(2, False, rows=80, seed=seed)
        x = frame.filter(like="x")
        x = x - 0.7 * x.groupby(frame["donor"]).transform("mean")
        assert "Neighbouring rows" in study(x.assign(arm=frame["arm"])).doubt
    assert study(x.add(20 * (frame["arm"] == "a"), axis=0).assign(arm=frame["arm"])).doubt is None


def test_mixed_arms_that_drift_together_are_compared_run_by_run():
    rng, runs, arms = np.random.default_rng(0), np.arange(400) // 100, np.arange(400) % 2
    x = rng.normal(size=(400, 8)) + rng.normal(size=(4, 8))[runs]
    shift = 0.5 * rng.choice([-1, 1], 8) * arms[:, None]

    def doubt(values):
        return study(pd.DataFrame(values).add_prefix("x").assign(arm=["a", "b"] * 200)).doubt

    assert doubt(x + shift) is None
    # One run alone responds, which says nothing of the next.
    assert "Neighbouring rows" in doubt(x + 4 * shift * (runs == 0)[:, None])


def test_rows_sorted_by_a_measurement_or_a_kind_are_independent():
    rng = np.random.default_rng(0)
    common = np.sort(rng.normal(size=(2, 100))).reshape(-1, 1)
    frame = pd.DataFrame(np.c_[common, common + 0.2 * rng.normal(size=(200, 5))]).add_prefix("x")
    frame["arm"] = np.repeat(["a", "b"], 100)
    assert study(frame).doubt is None
    kinds = np.arange(200) // 25 % 4
    frame.iloc[:, :6] = rng.normal(size=(200, 6)) + 3 * rng.normal(size=(4, 6))[kinds]
    assert study(frame).doubt
    assert study(frame, cell_type=kinds).doubt is None
