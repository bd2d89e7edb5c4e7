"""Text files with any separator, parsed by Arrow."""

import re
import statistics
from collections import defaultdict
from itertools import compress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from bs4.dammit import UnicodeDammit
from pyarrow import csv

from fcl_ext._common.memory import require_memory
from fcl_ext.tables._numbers import looks_numeric, mostly_numbers
from fcl_ext.tables._sheet import ADVICE, Grid

# Peak bytes of memory per byte of file. Text of one-digit cells costs the most.
_GROWTH = 24


def read_text(path: Path, separator: str | None) -> Grid:
    require_memory(path.stat().st_size * _GROWTH, "reading it", ADVICE)
    text = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "cp1252"]).unicode_markup or ""
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise ValueError(f"line {line} holds a NUL character; save the table as CSV in UTF-8")
    lines = _first_lines(text)
    if declared := re.match(r'"?sep=([ -~\t])"?\n', text):  # Excel's convention
        separator = separator or declared[1]
    separator = separator or max("\t;|, ", key=lambda each: _fit(lines, each))
    data = text.encode()
    del text
    if separator == " ":  # Columns may be aligned.
        data = b"\n".join(b" ".join(line.split()) for line in data.split(b"\n"))
    elif b'"' in data and b' "' in data:  # Arrow takes a quote after a space for a letter.
        mark = re.escape(separator).encode()
        data = re.sub(rb'(%s) +"(?!"[^%s\n])' % (mark, mark), rb'\1"', data)
    return _grid(data, separator, _usual_width(lines, separator))


def _first_lines(text: str) -> list[str]:
    """Without the separators and line breaks that quotes protect."""
    head = "\n".join(text[: 2**21].split("\n", 200)[:200])
    if '"' in head:
        head = re.sub(
            r'(?<![^,;|\s])"((?:[^"]|"")*)"', lambda m: re.sub(r"[,;|\s]", "", m[1]), head
        )
    return [line for line in head.split("\n") if line.strip()] or [""]


def _split(line: str, separator: str) -> list[str]:
    # NumPy writes a # before the header.
    return line.removeprefix("# ").split(separator.strip(" ") or None)


def _usual_width(lines: list[str], separator: str) -> int:
    widths = (len(_split(line, separator)) for line in lines[len(lines) // 2 :])
    return max(1, statistics.mode(widths))


def _fit(lines: list[str], separator: str) -> tuple[float, ...]:
    """The right separator leaves columns of numbers, and splits the header as it does the rows."""
    width = _usual_width(lines, separator)
    rows = [_split(line, separator) for line in lines] if width > 1 else []
    body = [row[:100] for row in rows[len(rows) // 2 :] if len(row) == width][:5]
    if not (numeric := [mostly_numbers(cells) for cells in zip(*body, strict=True)]):
        return ()
    share = statistics.fmean(numeric)
    if not share or (separator == " " and share < 0.5):  # Most text has spaces.
        return (0, share, separator != " ")
    filled = (len(row) == width and mostly_numbers(compress(row, numeric)) for row in rows)
    first = next(compress(range(len(rows)), filled), 0)
    headed = first > 0 and len(rows[first - 1]) == width
    return 1, separator == "\t", 2 if headed else share


def _parse(data: bytes, separator: str, width: int) -> tuple[pa.Array, list[csv.InvalidRow]]:
    """The cells of the records of that width, column after column, and the other records."""
    others: list[csv.InvalidRow] = []

    def set_aside(record: csv.InvalidRow) -> str:
        others.append(record)
        return "skip"

    names, source = list(map(str, range(width))), pa.py_buffer(data)
    parsing = csv.ParseOptions(
        delimiter=separator, newlines_in_values=b'"' in data, ignore_empty_lines=False
    )
    as_text = csv.ConvertOptions(
        column_types=dict.fromkeys(names, pa.large_string()), check_utf8=False
    )
    reading = csv.ReadOptions(column_names=names, block_size=2**23)
    try:
        table = csv.read_csv(source, reading, parsing, as_text)
    except pa.ArrowInvalid:  # Only without threads does it tell where the other records are.
        reading.use_threads, reading.block_size = False, min(len(data), 2**30)
        parsing.invalid_row_handler = set_aside
        table = csv.read_csv(source, reading, parsing, as_text)
    chunks = [chunk for column in table.columns for chunk in column.chunks]
    return pa.chunked_array(chunks, pa.large_string()).combine_chunks(), others


def _grid(data: bytes, separator: str, width: int) -> Grid:
    """Arrow reads records of one width, so titles, footnotes and ragged lines are read apart."""
    data = data if data.endswith(b"\n") else data + b"\n"
    usual, others = _parse(data, separator, width)
    widths = np.full(len(usual) // width + len(others), width)
    texts = defaultdict(list)
    for record in others:
        widths[record.number - 1] = record.actual_columns
        texts[record.actual_columns].append(record.text + "\n")
    blocks = {n: _parse("".join(lines).encode(), separator, n)[0] for n, lines in texts.items()}
    blocks[width] = usual

    starts, steps, breaks = np.zeros((3, len(widths)), int)
    start, has_breaks = 0, b'"' in data and data.count(b"\n") > len(widths)
    for size, cells in blocks.items():
        rows = np.flatnonzero(widths == size)
        starts[rows], steps[rows] = start + np.arange(len(rows)), len(rows)
        start += len(cells)
        if has_breaks:
            breaks[rows] = pc.count_substring(cells, "\n").to_numpy().reshape(size, -1).sum(axis=0)
    lines = np.cumsum(breaks + 1) - breaks
    cells = pa.concat_arrays(blocks.values()) if others else usual
    grid = Grid(cells, starts, steps, widths, lines, separator)
    for at in np.flatnonzero(np.isin(grid.positions, lines[breaks > 0])).tolist():
        if _holds_rows(grid.row(at), separator):
            raise ValueError(f"line {grid.positions[at]} has a quote that is not closed")
    return grid


def _holds_rows(row: list[str], separator: str) -> bool:
    """Whether a row's lines are each a record of numbers, and not a remark with line breaks."""
    first, *others = (line.split(separator) for line in separator.join(row).split("\n") if line)
    records = [line for line in others if min(len(first), len(line)) >= max(len(row), 2)]
    least = 2 if separator == " " else 1  # Any sentence has spaces, and many a number.
    numeric = sum(sum(looks_numeric(cell.strip()) for cell in line) >= least for line in records)
    return 2 * numeric > len(others)
