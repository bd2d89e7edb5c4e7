"""CSV files in which a user's text stays text when a spreadsheet opens them."""

import csv
import io
import re
from collections.abc import Iterable, Sequence


def csv_text(rows: Iterable[Sequence[str | float]]) -> str:
    """A whole file."""
    text = csv_lines(rows)
    return encoding_mark(text) + text


def encoding_mark(*texts: str) -> str:
    """What a file with these texts starts with. Without the mark Excel garbles accents."""
    return "" if all(text.isascii() for text in texts) else "\ufeff"


def csv_lines(rows: Iterable[Sequence[str | float]]) -> str:
    stream = io.StringIO()
    # Quotes keep a name in one cell also where the spreadsheet splits at semicolons.
    writer = csv.writer(stream, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerows([_inert(c) if isinstance(c, str) else c for c in row] for row in rows)
    return stream.getvalue()


def _inert(text: str) -> str:
    """A spreadsheet runs a cell that starts with = + - or @ unless an apostrophe comes first."""
    is_formula = text.lstrip().startswith(tuple("=+-@＝＋－＠"))
    return "'" + text if is_formula and not re.fullmatch(r"-[0-9]+(\.[0-9]+)?", text) else text
