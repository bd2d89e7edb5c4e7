"""Finds the table in a grid: its header, and which rows above and below are not data."""

import math
import re

import numpy as np

from fcl_ext.tables._cell import is_gap, looks_numeric, rough_number
from fcl_ext.tables._grid import Grid
from fcl_ext.tables._names import distinct_names, folded
from fcl_ext.tables._sheet import Sheet
from fcl_ext.tables._wording import counted, listing

_HEAD = 60  # rows searched for the header
_SUMMARY = re.compile(r"(grand |sub)?totals?|sum|summe|gesamt|totale|totaal|average|mean|合计|合計")


def find_table(grid: Grid, label: str | None, notes: list[str]) -> Sheet:
    """The name of the label column, if any, settles a header that looks like data."""
    if len(grid) < 2:
        raise ValueError("it has no rows of data" if len(grid) else "it is empty")
    head = [grid.row(index) for index in range(min(len(grid), _HEAD))]
    numeric = _numeric_columns(head[len(head) // 2 :])
    header = _header_row(head, numeric, grid.positions, label)
    if header is None:
        first = next((i for i, row in enumerate(head) if _numbers_in(row, numeric)), 0)
        names = [""] * len(head[first])
        notes.append("Found no header, so the columns are named 'column 1', 'column 2' and so on.")
    else:
        first, names = header + 1, head[header]
        if numeric and _numbers_in(names, numeric) == len(numeric):
            place = f"{grid.position_word} {grid.positions[header]}"
            notes.append(f"Took the numbers in {place} for the columns' names.")
        while first < len(head) - 1 and _holds_units(head[first], numeric):
            first += 1
    end = len(grid)
    while end > first + 1 and _is_footer(grid, first, end - 1, numeric, len(names)):
        end -= 1
    if first == end:
        raise ValueError("it has no rows of data")

    word = grid.position_word
    skipped = [index for index in (*range(first), *range(end, len(grid))) if index != header]
    if skipped:
        texts = [
            f"{word} {grid.positions[i]}: {_excerpt(' '.join(filter(None, grid.row(i))))}"
            for i in skipped
        ]
        notes.append(f"Skipped {counted(len(texts), word)} around the data: {listing(texts, 5)}.")
    rows = np.arange(first, end)
    if header is not None:  # files joined end to end repeat their header
        firsts = grid.column(0, rows).text
        suspects = rows[np.asarray(firsts) == names[0]] if numeric else rows[:0]
        repeats = [row for row in suspects if grid.row(row) == names]
        if repeats:
            rows = np.setdiff1d(rows, repeats)
            notes.append(f"Skipped {counted(len(repeats), 'repeat')} of the header.")
    return _sheet(grid, rows, names, header is not None, notes)


def _sheet(grid: Grid, rows: np.ndarray, names: list[str], headed: bool, notes: list[str]) -> Sheet:
    widths = grid.widths[rows]
    if (widths == len(names) + 1).all() and _has_row_names(grid, rows):
        names = ["", *names]
    named = max((index + 1 for index, name in enumerate(names) if name), default=len(names))
    for row in rows[widths != len(names)]:
        if grid.widths[row] < named or any(grid.row(row)[named:]):
            raise _ragged(grid, row, len(names))

    columns = {index: grid.column(index, rows) for index in range(min(len(names), widths.min()))}
    for index in [index for index in columns if not names[index]]:
        text = columns[index].text
        if text is not None and text.unique().to_pylist() == [""]:
            del columns[index]
    header = distinct_names(names, notes)
    sheet = Sheet(
        [header[index] for index in columns],
        list(columns.values()),
        grid.positions[rows],
        grid.position_word,
        grid.delimiter in (",", " "),
        notes,
    )
    sheet.unnamed_first = headed and not names[0] and 0 in columns
    return sheet


def _has_row_names(grid: Grid, rows: np.ndarray) -> bool:
    """R writes no name above its row names; but a decimal comma also makes one cell too many."""
    head = [grid.row(row) for row in rows[:_HEAD]]
    firsts = [row[0] for row in head]
    counts_rows = firsts == [str(number + 1) for number in range(len(head))]
    could_be_split = grid.delimiter == "," and any(map(looks_numeric, firsts)) and not counts_rows
    return all(row[-1] for row in head) and len(set(firsts)) == len(head) and not could_be_split


def _ragged(grid: Grid, row: int, width: int) -> ValueError:
    cause = "a missing separator or a cut-off line"
    if grid.widths[row] > width:
        cause = f"an unquoted {grid.delimiter!r} inside a cell"
    return ValueError(
        f"line {grid.positions[row]} has {counted(grid.widths[row], 'cell')} where the table has "
        f"{counted(width, 'column')}; look for {cause}"
    )


def _numeric_columns(body: list[list[str]]) -> list[int]:
    numeric = []
    for index in range(max(map(len, body))):
        cells = [row[index] for row in body[:12] if index < len(row) and not is_gap(row[index])]
        if 2 * sum(map(looks_numeric, cells)) > len(cells):
            numeric.append(index)
    return numeric


def _numbers_in(row: list[str], numeric: list[int]) -> int:
    return sum(looks_numeric(row[index]) for index in numeric if index < len(row))


def _header_row(
    head: list[list[str]], numeric: list[int], positions: np.ndarray, label: str | None
) -> int | None:
    width = int(np.median([sum(map(bool, row)) for row in head[len(head) // 2 :]]))

    def has_label(index: int) -> bool:
        return label is not None and folded(label) in map(folded, head[index])

    def distinct(index: int) -> int:
        return len({cell for cell in head[index] if not is_gap(cell)})

    candidates: list[int] = []
    data_rows = 0
    for index, row in enumerate(head):
        if 2 * sum(map(bool, row)) <= width:
            continue
        if not _numbers_in(row, numeric):
            candidates.append(index)
        elif any(map(has_label, candidates)):
            break
        elif has_label(index):
            candidates.append(index)
        elif len(row) >= width:
            named = any(2 * distinct(candidate) > width for candidate in candidates)
            if not named and not data_rows and _is_numeric_header(row, head[index + 1 :], numeric):
                return index
            data_rows += 1
            # Export details such as "Rows,30" look like data in a narrow table, so read on.
            if data_rows == 3 or (named and width > 2):
                break

    def merit(index: int) -> tuple[bool, int, int, int]:
        # A header has more distinct cells than group names or units have, and no blank line below.
        return has_label(index), distinct(index), positions[index] - index, -index

    return max(candidates, key=merit, default=None)


def _is_numeric_header(row: list[str], below: list[list[str]], numeric: list[int]) -> bool:
    """Years, wavelengths or 0, 1, 2… as column names."""
    cells = [row[index] for index in numeric if index < len(row) and not is_gap(row[index])]
    numbers = [rough_number(cell) for cell in cells if looks_numeric(cell)]
    if len(numbers) < len(cells):
        return True
    steps = np.diff(numbers)
    if not len(steps) or not ((steps > 0).all() or (steps < 0).all()):
        return False
    words = [(i, cell) for i, cell in enumerate(row) if not looks_numeric(cell)]
    recurs = any(other[i : i + 1] == [cell] for i, cell in words if cell for other in below)
    evenly_spaced = len(steps) >= 2 and np.allclose(steps, steps[0])
    return not recurs and bool(words or evenly_spaced or numbers == [0, 1])


def _holds_units(row: list[str], numeric: list[int]) -> bool:
    words = any(not is_gap(row[index]) for index in numeric if index < len(row))
    # Dashes stand for no unit.
    return (words and not _numbers_in(row, numeric)) or all(map(is_gap, row))


def _is_footer(grid: Grid, first: int, last: int, numeric: list[int], width: int) -> bool:
    row = grid.row(last)
    filled = [cell for cell in row if cell]
    above = np.arange(first, last)
    above = above[grid.widths[above] >= width]
    if filled == row[:1] and width > 1 and not looks_numeric(row[0]):
        return row[0] not in np.asarray(grid.column(0, above).text)  # a remark, not a lone label
    if len(row) < width:
        return False
    if _SUMMARY.fullmatch(folded(filled[0]).rstrip(":")) and row.index(filled[0]) < width:
        # A word that recurs in its column is a category's name.
        return filled[0] not in np.asarray(grid.column(row.index(filled[0]), above).text)
    totals = [index for index in numeric if index < width and looks_numeric(row[index])][:5]
    return (
        len(above) > 2
        and len(totals) > 1
        and all(_sums_to(grid, above, index, rough_number(row[index])) for index in totals)
    )


def _sums_to(grid: Grid, rows: np.ndarray, column: int, total: float) -> bool:
    if len(rows) > 100_000:  # nobody adds a total by hand below so many, and the check is slow
        return False
    cells = np.asarray(grid.column(column, rows).text)
    values = [rough_number(cell) for cell in cells if looks_numeric(cell)]
    # A few small counts can add up to the last one by chance.
    return sum(map(bool, values)) > 2 and math.isclose(sum(values), total, rel_tol=1e-6)


def _excerpt(text: str) -> str:
    return text if len(text) <= 40 else text[:39] + "…"
