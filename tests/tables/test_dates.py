"""Dates saved as numbers give the table that dates saved as text do."""

import pytest

from fcl_ext.tables import read_table


def read(tmp_path, name, cells, **options):
    rows = zip(("1.5", "7", "2.25"), cells, strict=True)
    (tmp_path / "t.csv").write_text("\n".join([f"a,{name}", *map(",".join, rows)]))
    return read_table(tmp_path / "t.csv", **options)


SERIALS = ("45322", "", "45001.75")


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("Date", SERIALS),
        ("order_date", SERIALS),
        ("OrderDate", SERIALS),
        ("Bestelldatum", SERIALS),
        ("Date of birth", ("12001", "36526", "29000")),
        ("date", ("20240131", "19991231", "20230601")),
        ("timestamp (UTC)", ("1706659200", "1706659260", "1706000000")),
    ],
)
def test_they_are_left_out_unless_asked_for(tmp_path, name, cells):
    table = read(tmp_path, name, cells)
    assert table.values.tolist() == [[1.5], [7], [2.25]]
    assert f"Left out {name!r} as dates" in table.notes[0]
    assert read(tmp_path, name, cells, columns="*").features == ["a", name]


@pytest.mark.parametrize(
    "name", ["salary", "sales_to_date", "candidate", "date_views", "joined_on"]
)
def test_a_name_in_doubt_keeps_its_column(tmp_path, name):
    table = read(tmp_path, name, SERIALS)
    assert table.features == ["a", name]
    assert any("may be dates" in note for note in table.notes) == (name != "salary")


def test_a_day_of_the_year_is_a_measurement(tmp_path):
    assert read(tmp_path, "flowering date", ("121", "98", "140")).notes == []
