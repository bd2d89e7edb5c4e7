"""Collects the chosen columns into one finite matrix, and says what that took."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from fcl_ext._memory import require_memory
from fcl_ext.tables._cell import is_gap, looks_numeric, rough_number
from fcl_ext.tables._dates import are_dates, may_be_dates
from fcl_ext.tables._names import folded
from fcl_ext.tables._numbers import NumberReader
from fcl_ext.tables._sheet import Matrix, Sheet
from fcl_ext.tables._wording import counted, listing

_ADVICE = "choose fewer columns with --columns"


def row_blocks(values: np.ndarray) -> Iterator[slice]:
    """Slices of about two million cells, so that a memory map is never read in whole."""
    step = max(1, 2**21 // max(1, values.shape[1]))
    return (slice(start, start + step) for start in range(0, len(values), step))


def sheet_features(
    sheet: Sheet, wanted: list[int], by_name: bool, decimal: str | None, missing: Sequence[str]
) -> tuple[np.ndarray, list[int]]:
    """The matrix, and the sheet's columns that it holds."""
    rows, notes = len(sheet.positions), sheet.notes
    _require_rows(rows)
    if sheet.unnamed_first and not by_name and wanted[:1] == [0]:
        wanted = wanted[1:]
        notes.append("Left out the first column, which has no name, as the rows' names.")
    require_memory(16 * rows * len(wanted), f"a table of {rows:,} × {len(wanted):,}", _ADVICE)
    reader = NumberReader(sheet, decimal, missing)
    numbers = {index: reader.read(index) for index in wanted}
    found = {index: values for index, values in numbers.items() if values is not None}

    if text := [index for index in wanted if index not in found]:
        names = listing([sheet.names[index] for index in text], 30)
        notes.append(f"Left out {counted(len(text), 'text column')}: {names}.")
        notes.extend(filter(None, (_partly_numeric(sheet, index) for index in text)))
    if dates := [i for i in found if not by_name and are_dates(sheet.names[i], found[i])]:
        names = listing([sheet.names[index] for index in dates])
        notes.append(f"Left out {names} as dates written as numbers (--columns keeps them).")
        found = {index: values for index, values in found.items() if index not in dates}
    if reader.units:
        units = [f"{name}: {unit}" for name, unit in reader.units.items()]
        notes.append(f"Read numbers without the unit beside them: {listing(units)}.")
    if reader.assumed_decimal:
        names = listing(reader.assumed_decimal)
        notes.append(
            f"Read the last three digits in {names} as decimals, not thousands (--decimal)."
        )
    if counters := [sheet.names[i] for i in found if _is_identifier(sheet.names[i], found[i])]:
        notes.append(f"Kept {listing(counters)}, which may only number the rows (--ignore).")
    if numbered := [sheet.names[i] for i in found if may_be_dates(sheet.names[i], found[i])]:
        notes.append(f"Kept {listing(numbered)}, which may be dates written as numbers (--ignore).")
    if not found:
        raise _nothing_left(notes)
    return _fill_gaps(np.column_stack(list(found.values())), list(found), sheet.names, notes)


def matrix_features(
    matrix: Matrix, wanted: list[int], missing: Sequence[str], notes: list[str]
) -> tuple[np.ndarray, list[int]]:
    values = matrix.values
    _require_rows(len(values))
    if not wanted:
        raise _nothing_left(notes)
    markers = [rough_number(word) for word in missing if looks_numeric(word)]
    adjacent = wanted[-1] - wanted[0] + 1 == len(wanted)
    if adjacent and not markers:
        view = values[:, wanted[0] : wanted[-1] + 1]
        if view.dtype.kind != "f" or all(np.isfinite(view[at]).all() for at in row_blocks(view)):
            return view, wanted

    dtype = np.result_type(values.dtype, np.float32)
    job = f"a copy of {len(values):,} × {len(wanted):,} values, without gaps or unused columns,"
    require_memory(2 * len(values) * len(wanted) * dtype.itemsize, job, _ADVICE)
    copy = np.empty((len(values), len(wanted)), dtype)
    for at in row_blocks(values):
        block = values[at][:, wanted]
        copy[at] = np.where(np.isin(block, markers), np.nan, block)
        for row, column in np.argwhere(np.isinf(copy[at]))[:1]:
            name = matrix.names[wanted[column]]
            raise ValueError(f"row {at.start + row + 1}, column {name!r}: the value is infinite")
    return _fill_gaps(copy, wanted, matrix.names, notes)


def _fill_gaps(
    values: np.ndarray, indices: list[int], names: list[str], notes: list[str]
) -> tuple[np.ndarray, list[int]]:
    counts = np.isnan(values).sum(axis=0)
    empty = counts == len(values)
    if empty.any():
        dropped = [names[indices[at]] for at in np.flatnonzero(empty)]
        notes.append(f"Left out {counted(len(dropped), 'empty column')}: {listing(dropped, 30)}.")
        values, counts = values[:, ~empty], counts[~empty]
        indices = [index for index, gone in zip(indices, empty, strict=True) if not gone]
    if not indices:
        raise _nothing_left(notes)
    gappy = [at for at in np.argsort(-counts, kind="stable") if counts[at]]
    for at in gappy:
        gaps = np.isnan(values[:, at])
        known = values[~gaps, at]
        # A rounded mean would give a constant column a spread, which scaling then magnifies.
        values[gaps, at] = np.clip(known.mean(dtype=float), known.min(), known.max())
    if gappy:
        each = "; ".join(
            f"{count:,} in {listing([names[indices[at]] for at in alike], 5)}"
            for count, alike in itertools.islice(itertools.groupby(gappy, counts.item), 20)
        )
        more = "; fewer in others" if len(set(counts[gappy])) > 20 else ""
        where = f"{counted(counts.sum(), 'gap')} in {counted(len(gappy), 'column')}"
        notes.append(f"Filled {where} with the column's mean: {each}{more}.")
    return values, indices


def _partly_numeric(sheet: Sheet, index: int) -> str | None:
    """Why a column that a user may think numeric was left out."""
    text = sheet.columns[index].text
    cells = [] if text is None else text.slice(0, 1000).to_pylist()
    words = [row for row, cell in enumerate(cells) if not is_gap(cell) and not looks_numeric(cell)]
    if not words or sum(map(looks_numeric, cells)) < len(words):
        return None
    return f"Numbers are mixed with text at {sheet.place(words[0], index)}: {cells[words[0]]!r}."


def _is_identifier(name: str, values: np.ndarray) -> bool:
    counts_up = len(values) > 5 and values[1] - values[0] == 1 and (np.diff(values) == 1).all()
    return bool(counts_up) or folded(name) in ("id", "index")


def _require_rows(rows: int) -> None:
    if not rows:
        raise ValueError("it has no rows of data")


def _nothing_left(notes: list[str]) -> ValueError:
    return ValueError(" ".join(["no column of numbers is left to use.", *notes]))
