"""CSV files in which a user's text stays text when a spreadsheet opens them."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from typing import TextIO


def write_rows(stream: TextIO, rows: Iterable[Sequence[str | float]]) -> None:
    # Quotes keep a name in one cell also where the spreadsheet splits at semicolons.
    writer = csv.writer(stream, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerows([_inert(c) if isinstance(c, str) else c for c in row] for row in rows)


def _inert(text: str) -> str:
    """A spreadsheet runs a cell that starts with = + - or @ unless an apostrophe comes first."""
    is_formula = text.lstrip().startswith(tuple("=+-@＝＋－＠"))
    return "'" + text if is_formula and not re.fullmatch(r"-[0-9]+(\.[0-9]+)?", text) else text


def csv_lines(rows: Iterable[Sequence[str | float]]) -> str:
    stream = io.StringIO()
    write_rows(stream, rows)
    return stream.getvalue()
