"""Text files with any separator."""

import csv
import io
import itertools
from collections.abc import Iterator
from pathlib import Path

from bs4.dammit import UnicodeDammit

from fcl_ext._memory import require_memory
from fcl_ext.tables._grid import ADVICE, Grid, pack

# Peak bytes of memory per byte of file. Text of one-digit cells costs the most.
_GROWTH = 16


def read_text(path: Path) -> Grid:
    require_memory(path.stat().st_size * _GROWTH, "reading it", ADVICE)
    text = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "cp1252"]).unicode_markup or ""
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise ValueError(f"line {line} holds a NUL character; save the table as CSV in UTF-8")
    stream = io.StringIO(text, newline=None)
    del text
    delimiter = _delimiter(list(itertools.islice(filter(str.strip, stream), 60)))
    stream.seek(0)
    return Grid(*pack(_records(stream, delimiter)), "line", delimiter)


def _delimiter(lines: list[str]) -> str:
    # The later lines are data; commas in a title or in column names would mislead the sniffer.
    body = [line[:2000].rstrip("\n").replace("\\", "") for line in lines[len(lines) // 2 :]]
    import clevercsv  # Takes most of a second, which other formats need not wait.

    dialect = clevercsv.Detector().detect("\n".join(body), list(",;\t|"), method="consistency")
    return (dialect.delimiter if dialect else ",") or " "


def _records(stream: io.StringIO, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(stream, delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for row in reader:
            if any(map(str.strip, row)):
                # An unclosed quote swallows the following rows into one cell.
                swallowed = reader.line_num - line
                if swallowed and _holds_rows(row, delimiter):
                    raise csv.Error("its cell runs on over the next rows")
                yield line, row
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"line {line} has a quote that is not closed ({error})") from None


def _holds_rows(row: list[str], delimiter: str) -> bool:
    """Whether the lines inside a cell are records of numbers, not a remark with line breaks."""
    inner = [line.split(delimiter) for cell in row for line in cell.split("\n")[1:] if line]
    records = [line for line in inner if len(line) >= max(len(row), 2)]
    numeric = sum(any(cell.strip()[:1].isdigit() for cell in line) for line in records)
    return delimiter != " " and 2 * numeric > len(inner)
