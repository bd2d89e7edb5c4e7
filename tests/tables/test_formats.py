"""Workbooks, Parquet and NumPy files."""

import datetime

import numpy as np
import pandas as pd
import pytest
from workbooks import workbook

from fcl_ext import _memory
from fcl_ext.tables import read_table

VALUES = np.random.default_rng(0).normal(size=(6, 3)).round(6)
GROUPS = ["a", "b", "a", "b", "b", "a"]
FRAME = pd.DataFrame(VALUES, columns=["x", "y", "z"], index=[5, 3, 9, 1, 7, 2]).assign(g=GROUPS)


def assert_is_the_frame(table):
    np.testing.assert_array_equal(table.values, VALUES)
    assert table.features == ["x", "y", "z"]
    assert [table.clusters[code] for code in table.labels] == GROUPS


WORKBOOKS = pytest.mark.parametrize("name", ["t.xlsx", "t.xls", "t.ods"])
ROWS = [list(FRAME.columns), *FRAME.to_numpy().tolist()]


@WORKBOOKS
def test_every_kind_of_workbook(tmp_path, name):
    assert_is_the_frame(read_table(workbook(tmp_path / name, ROWS), label="g"))


def test_the_largest_sheet_with_an_offset_table(tmp_path):
    path = tmp_path / "book.XLSX"
    with pd.ExcelWriter(path, engine="openpyxl") as writer:
        pd.DataFrame({"n": [1, 5]}).to_excel(writer, sheet_name="Notes", index=False)
        FRAME.to_excel(writer, sheet_name="Data", index=False, startrow=2, startcol=1)
    table = read_table(path, label="g")
    assert_is_the_frame(table)
    assert table.positions[0] == 4
    assert "Read 'Data'" in table.notes[0]
    assert read_table(path, sheet="Notes").values.tolist() == [[1], [5]]
    with pytest.raises(ValueError, match="no sheet 'data2'; the sheets are 'Notes', 'Data'"):
        read_table(path, sheet="data2")


@WORKBOOKS
def test_stored_numbers_are_not_read_in_the_notation_of_typed_ones(tmp_path, name):
    day = datetime.date(2024, 1, 31)
    rows = [["a", "b", "day"], [1.234, "12,5", day], ["2,5", "1.234", day], [3, "#N/A", day]]
    table = read_table(workbook(tmp_path / name, rows))
    assert table.values.tolist() == [[1.234, 12.5], [2.5, 1234], [3, 623.25]]


@WORKBOOKS
def test_a_merged_label_covers_its_rows(tmp_path, name):
    rows = [["a", "g"], [1, "x"], [5, None], [2, "y"], [7, None], [4, None], [9, None]]
    table = read_table(workbook(tmp_path / name, rows, [(1, 2, 1), (3, 5, 1)]), label="g")
    assert table.labels.tolist() == [0, 0, 1, 1, 1, -1]


def test_parquet_with_an_index_and_categories(tmp_path):
    FRAME.astype({"g": "category"}).to_parquet(tmp_path / "t.parquet")
    assert_is_the_frame(read_table(tmp_path / "t.parquet", label="g"))


def test_parquet_column_types(tmp_path):
    columns = {
        "vector": [[1.0, 2.0], None, [3.0, 6.0]],
        "count": pd.array([1, None, 5], "Int64"),
        "flag": [True, False, True],
        "when": pd.to_datetime(["2024-01-01"] * 3),
        "tags": [["a"], [], ["b", "c"]],
        "g": pd.array([7, None, 8], "Int64"),
    }
    pd.DataFrame(columns).to_parquet(tmp_path / "t.parquet")
    table = read_table(tmp_path / "t.parquet", label="g")
    assert table.features == ["vector[0]", "vector[1]", "count", "flag"]
    assert table.values.tolist() == [[1, 2, 1, 1], [2, 4, 3, 0], [3, 6, 5, 1]]
    assert (table.clusters, table.labels.tolist()) == (["7", "8"], [0, -1, 1])
    assert "Left out 2 text columns: 'when', 'tags'." in table.notes


@pytest.mark.parametrize(
    "arrays",
    [
        {"X": VALUES, "g": GROUPS, "feature_names": ["x", "y", "z"]},
        {"x": VALUES[:, 0], "y": VALUES[:, 1], "z": VALUES[:, 2], "g": GROUPS},
        {"records": FRAME.to_records(index=False, column_dtypes={"g": "U1"})},
    ],
)
def test_archives(tmp_path, arrays):
    np.savez(tmp_path / "t.npz", **arrays)
    assert_is_the_frame(read_table(tmp_path / "t.npz", label="g"))


def test_images_keep_their_shape(tmp_path):
    np.savez(
        tmp_path / "t.npz", images=np.arange(24, dtype=np.uint8).reshape(4, 2, 3), y=[0, 1] * 2
    )
    table = read_table(tmp_path / "t.npz", label="y")
    assert (table.image_shape, table.features[4]) == ((2, 3), "pixel 1_1")
    assert table.values[1].tolist() == [6, 7, 8, 9, 10, 11]


def test_npy_stays_on_disk(tmp_path):
    np.save(tmp_path / "t.npy", np.c_[VALUES, [0, 1, 0, 1, -1, 0]])
    np.save(tmp_path / "labels.npy", GROUPS)
    by_column = read_table(tmp_path / "t.npy", label="3")
    by_file = read_table(tmp_path / "t.npy", label=str(tmp_path / "labels.npy"), ignore="3")
    assert by_column.labels.tolist() == [0, 1, 0, 1, -1, 0]
    assert by_file.clusters == ["a", "b"]
    for table in (by_column, by_file):
        assert isinstance(table.values, np.memmap)
        np.testing.assert_array_equal(table.values, VALUES)


def test_gaps_in_npy_are_filled_in_a_copy(tmp_path):
    np.save(tmp_path / "t.npy", [[1, np.nan], [2, 4], [3, 8]])
    assert read_table(tmp_path / "t.npy").values[0].tolist() == [1, 6]
    assert np.isnan(np.load(tmp_path / "t.npy")[0, 1])


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"X": VALUES, "g": [0, 1]}, r"6 rows, but the labels have the shape \(2,\)"),
        ({"X": VALUES, "y": GROUPS}, "no array 'g'; the arrays are 'X', 'y'"),
        ({"X": VALUES, "g": np.array(GROUPS, object)}, "Python objects"),
        ({"X": VALUES * 1j, "g": GROUPS}, "complex128, not real numbers"),
        ({"X": VALUES * np.inf, "g": GROUPS}, "row 1, column '0': the value is infinite"),
    ],
)
def test_bad_archives(tmp_path, arrays, message):
    np.savez(tmp_path / "t.npz", **arrays)
    with pytest.raises(ValueError, match=message):
        read_table(tmp_path / "t.npz", label="g")


WRITERS = {
    "t.xlsx": FRAME.to_excel,
    "t.xls": lambda path: workbook(path, ROWS),
    "t.ods": lambda path: workbook(path, ROWS),
    "t.parquet": FRAME.to_parquet,
    "t.npz": lambda path: np.savez_compressed(path, X=VALUES),
    "t.npy": lambda path: np.save(path, np.where(VALUES > 0, VALUES, np.nan)),
    "t.csv": FRAME.to_csv,
}


@pytest.mark.parametrize("name", ["t.xlsx", "t.xls", "t.ods", "t.parquet", "t.npz", "t.npy"])
def test_a_cut_off_file(tmp_path, name):
    path = tmp_path / name
    WRITERS[name](path)
    cut = 1200 if name == "t.xls" else 60  # it ends in padding
    path.write_bytes(path.read_bytes()[:-cut])
    with pytest.raises(ValueError, match=f"{name}: it cannot be read as"):
        read_table(path)


@pytest.mark.parametrize("name", WRITERS)
def test_too_large_for_memory(tmp_path, monkeypatch, name):
    WRITERS[name](tmp_path / name)
    monkeypatch.setattr(_memory, "available_bytes", lambda: 100)
    with pytest.raises(ValueError, match=r"needs about .* MiB of memory, and .* is free"):
        read_table(tmp_path / name)
