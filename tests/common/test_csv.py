import csv
import io

import pytest

from fcl_ext._common.csv import csv_lines


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize(
    ("name", "cell"),
    [
        *((text, f"'{text}") for text in ("=1+1", " =1", "\t+A1", "\r@A1", "＝1", "-2+A1")),
        *((text, text) for text in ("a;=1", "a\t=1", 'a",=1', "a\n=1", "-2", "-2.5", "")),
    ],
)
def test_a_name_stays_one_cell_of_text_at_any_separator(name, cell, separator):
    stream = io.StringIO(csv_lines([[name]]), newline="")
    assert list(csv.reader(stream, delimiter=separator)) == [[cell]]
