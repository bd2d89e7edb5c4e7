"""The cells of a text file or a worksheet, before anything is known of their layout."""

import csv
import io
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import clevercsv
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from bs4.dammit import UnicodeDammit
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from fcl_ext._memory import require_memory
from fcl_ext.tables._sheet import Column, listing

_ADVICE = "save it as Parquet, or as .npy, which is read in pieces"
# Peak bytes of memory per byte of file. Text of one-digit cells costs the most.
_TEXT_GROWTH = 16
_WORKBOOK_GROWTH = 40


@dataclass
class Grid:
    """The rows that are not blank, end to end in one array: a Python string a cell costs 5×."""

    cells: pa.Array
    widths: np.ndarray
    positions: np.ndarray
    position_word: str
    delimiter: str | None = None
    stored: np.ndarray | None = None

    def __post_init__(self) -> None:
        self._starts = np.cumsum(self.widths) - self.widths

    def __len__(self) -> int:
        return len(self.widths)

    def row(self, index: int) -> list[str]:
        return self.cells.slice(self._starts[index], self.widths[index]).to_pylist()

    def column(self, index: int, rows: np.ndarray) -> Column:
        """The cells at `index` of rows that all reach that far."""
        places = self._starts[rows] + index
        return Column(self.cells.take(places), None if self.stored is None else self.stored[places])


def read_text(path: Path) -> Grid:
    require_memory(path.stat().st_size * _TEXT_GROWTH, "reading it", _ADVICE)
    text = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "cp1252"]).unicode_markup or ""
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise ValueError(f"line {line} holds a NUL character; save the table as CSV in UTF-8")
    stream = io.StringIO(text, newline=None)
    del text
    delimiter = _delimiter(list(itertools.islice(filter(str.strip, stream), 60)))
    stream.seek(0)
    return Grid(*_pack(_records(stream, delimiter)), "line", delimiter)


def _delimiter(lines: list[str]) -> str:
    # The later lines are data; commas in a title or in column names would mislead the sniffer.
    body = [line[:2000].rstrip("\n").replace("\\", "") for line in lines[len(lines) // 2 :]]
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


def _pack(records: Iterable[tuple[int, list[str]]]) -> tuple[pa.Array, np.ndarray, np.ndarray]:
    pieces, widths, positions = [], [], []
    pending: list[str] = []
    for position, row in records:
        positions.append(position)
        widths.append(len(row))
        pending += row
        if len(pending) > 100_000:
            pieces.append(pc.utf8_trim_whitespace(pa.array(pending, pa.large_string())))
            pending = []
    pieces.append(pc.utf8_trim_whitespace(pa.array(pending, pa.large_string())))
    return pa.concat_arrays(pieces), np.array(widths, int), np.array(positions, int)


def read_workbook(path: Path, sheet: str | None, notes: list[str]) -> Grid:
    require_memory(path.stat().st_size * _WORKBOOK_GROWTH, "reading it", _ADVICE)
    try:
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        names = book.sheet_names
        if sheet is not None and sheet not in names:
            raise ValueError(f"there is no sheet {sheet!r}; the sheets are {listing(names)}")
        candidates = map(book.get_sheet_by_name, names if sheet is None else [sheet])
        chosen = max(candidates, key=lambda each: each.height * each.width)
    except CalamineError as error:
        raise ValueError(f"it cannot be read as a workbook ({error})") from None
    if sheet is None and len(names) > 1:
        notes.append(f"Read {chosen.name!r}, the largest of the sheets {listing(names)} (--sheet).")

    rows = [(at, row) for at, row in _worksheet_rows(chosen) if any(str(c).strip() for c in row)]
    stored = [cell if type(cell) in (int, float) else np.nan for _, row in rows for cell in row]
    records = ((position, [_as_text(cell) for cell in row]) for position, row in rows)
    return Grid(*_pack(records), "row", stored=np.array(stored, float))


def _worksheet_rows(sheet: CalamineSheet) -> Iterator[tuple[int, list[Any]]]:
    rows = sheet.to_python()
    first_row, first_column = sheet.start or (0, 0)
    # A label merged down over its rows is stored in the first of them alone.
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or []:
        if top >= first_row and 0 <= left - first_column < sheet.width:
            merged = rows[top - first_row : bottom - first_row + 1]
            for row in merged:
                row[left - first_column] = merged[0][left - first_column]
    return enumerate(rows, first_row + 1)


def _as_text(cell: object) -> str:
    return f"{cell:.15g}" if isinstance(cell, float) else str(cell)
