"""What describes the rows, and choosing rows by it."""

import anndata
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from fcl_ext.cli import main
from fcl_ext.contrast._analysis import inputs
from fcl_ext.contrast._analysis.request import Request
from fcl_ext.tables import read_table

NUMBER = np.arange(24)
VALUES = np.random.default_rng(0).normal(size=(24, 2)).round(4)
ABOUT = pd.DataFrame(
    {"class": np.repeat([*"abc"], 8), "sex": [*"FM"] * 12, "k": NUMBER // 4 * 7},
    [f"r{at}" for at in NUMBER],
)


def saved(folder, name="t.csv", **more):
    frame = ABOUT.assign(**more)
    if name.endswith(".h5ad"):
        var = pd.DataFrame(index=["x", "y"])
        uns = {"k": {"params": {"resolution": 1}}, "log1p": {"base": 2}, "pca": {"params": {}}}
        anndata.AnnData(sparse.csr_matrix(VALUES), frame, var, uns).write_h5ad(folder / name)
    else:
        frame = frame.assign(x=VALUES[:, 0], y=VALUES[:, 1])
        (frame.to_csv if name.endswith(".csv") else frame.to_parquet)(folder / name)
    return folder / name


def conditions(text):
    return [tuple(each.split("=")) for each in text.split()]


@pytest.mark.parametrize("name", ["t.csv", "t.parquet", "t.h5ad"])
@pytest.mark.parametrize(
    ("where", "mark", "target", "background", "source"),
    [
        ("class=a", "class=b", range(8), range(8, 16), "class is a"),
        ("class=a Class=b", "class=b", range(8), range(8, 16), "class is a"),
        ("", "class=b class=c", range(8), range(8, 24), "class is not b or c"),
        ("sex=M class=c", "class=a", range(17, 24, 2), range(1, 8, 2), "sex is M and class is c"),
        ("k=0", "k=7 sex=F", range(4), [4, 6], "k is 0 and not (k is 7 and sex is F)"),
    ],
)
def test_one_condition_against_another(tmp_path, name, where, mark, target, background, source):
    options = {"where": conditions(where), "background_where": conditions(mark), "groups": "K"}
    request, tables = inputs.read(Request(tmp_path, saved(tmp_path, name), **options))
    assert (request.groups, tables[0].source) == ("k", f"{name} where {source}")
    for table, rows in zip(tables, (list(target), list(background)), strict=True):
        assert_array_equal(sparse.csr_array(table.values).toarray(), VALUES[rows])
        assert table.row_names == list(table.obs.index) == list(ABOUT.index[rows])
        assert table.obs["k"].tolist() == ABOUT["k"].iloc[rows].astype(str).tolist()


def test_rows_are_chosen_before_they_are_read(tmp_path):
    path = saved(tmp_path, z=["inf", *NUMBER[1:] ** 2], no=NUMBER + 100)
    table = read_table(path, label="class", where=conditions("sex=M class=a class=c"), ignore="k")
    assert (table.features, table.clusters) == (["z", "x", "y"], ["a", "c"])
    with pytest.raises(ValueError, match="no row where class is a and k is 35"):
        read_table(path, where=conditions("class=a k=35"))


def test_a_background_file_has_its_own_obs_and_shares_conditions(tmp_path):
    target = saved(tmp_path, secret="s")
    other = pd.read_csv(target, index_col=0).assign(**{"class": "ctrl"}).rename(columns=str.upper)
    other.assign(Y="< LOD").to_csv(tmp_path / "b.csv")
    options = {"where": conditions("class=a sex=F"), "within": "k", "ignore": ["secret"]}
    _, tables = inputs.read(Request(tmp_path, target, tmp_path / "b.csv", **options))
    assert [each.rows for each in tables] == [4, 12]
    assert [list(each.obs)[1:] for each in tables] == [["class", "sex", "k"]] * 2
    assert np.isnan(tables[1].values).tolist() == [[False, True]] * 12


def test_a_marker_that_only_the_background_shows_stays_a_feature(tmp_path):
    files = saved(tmp_path, marker="BLQ", unused=""), saved(tmp_path, "b.csv", marker=MEASURED)
    target, background = inputs.read(Request(tmp_path, *files))[1]
    assert target.features == ["k", "marker", "x", "y"]
    assert np.isnan(target.values[:, 1]).all()
    assert_array_equal(background.values[:, 1], MEASURED)


def test_obs_is_spelled_as_labels_are(tmp_path):
    path = saved(tmp_path, site=["a  b", "a b", "?"] * 8, donor=[10, 9, None] * 8)
    obs = read_table(path, columns="x").obs
    assert obs["site"].cat.codes.tolist()[:3] == [0, 0, -1]
    assert list(obs["donor"].cat.categories) == ["9", "10"]
    assert "k" not in obs


def test_an_h5ad_file_keeps_its_obs_and_its_record_of_clusters(tmp_path):
    table = read_table(saved(tmp_path, "t.h5ad"), ignore="sex")
    assert table.obs.dtypes.astype(str).to_dict() == {"class": "category", "k": "int64"}
    assert table.uns == {"k": {"params": {"resolution": 1}}}


SHUFFLED = np.random.default_rng(0).permutation(24)
MEASURED = SHUFFLED**2 + 0.5


@pytest.mark.parametrize(
    ("name", "cells", "is_design"),
    [
        ("anything", NUMBER + 1, True),
        ("sample_id", NUMBER**2, True),
        ("PatientNo", SHUFFLED * 7, True),
        ("seq_batch", NUMBER // 4, True),
        ("mouse", NUMBER // 2 + 300, True),
        ("Plate", NUMBER % 3, True),
        ("dose (mg/kg)", NUMBER % 3 / 2, True),
        ("time point", NUMBER % 4, True),
        ("days_since_infection", NUMBER // 8 * 7, True),
        ("leiden_0.5", SHUFFLED % 5, True),
        ("RNA_snn_res.0.8", SHUFFLED % 5, True),
        ("seurat_clusters", SHUFFLED % 5, True),
        ("CD4", NUMBER // 8, False),
        ("sorted marker", np.sort(MEASURED), False),
        ("mouse weight", NUMBER // 2 + 20, False),
        ("time", SHUFFLED**2, False),
        ("study time", SHUFFLED % 4, False),
        ("dose", MEASURED, False),
        ("donor", MEASURED, False),
        ("cost per patient", SHUFFLED**2, False),
        ("ID1", SHUFFLED % 3, False),
        ("glycemic index", SHUFFLED * 3, False),
    ],
)
def test_the_design_is_no_feature(tmp_path, name, cells, is_design):
    path = saved(tmp_path, **{name: cells})
    table = read_table(path, label="class")
    assert (name in table.obs, name in table.features) == (is_design, not is_design)
    assert name in read_table(path, label="class", columns="*").features


def test_a_label_given_twice_is_an_error(capsys):
    with pytest.raises(SystemExit):
        main(["contrast", "t.csv", "--label", "a", "--label", "b"])
    assert "--label: can be given only once" in capsys.readouterr().err
