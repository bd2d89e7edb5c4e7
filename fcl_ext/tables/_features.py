"""Collects the chosen columns into one finite matrix, and says what that took."""

import itertools
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from fcl_ext._common.matrices import Matrix, assembled, row_blocks
from fcl_ext._common.memory import require_memory
from fcl_ext.tables._numbers import NumberReader, is_gap, looks_numeric, rough_numbers
from fcl_ext.tables._sheet import Sheet
from fcl_ext.tables._wording import counted, quoted

# A spreadsheet's days from 1919 to 2064; yyyymmdd; Unix seconds and milliseconds from 1979 to 2096.
_DATE_SPANS = ((7_000, 60_000), (19000101, 21001231), (3e8, 4e9), (3e11, 4e12))
# A name ends in what the column holds, as in "order date", unless it says "date of".
_DATE = re.compile(
    r"(.* )?(?<!to )(date|datetime|timestamp|birthdate|birthday|dob)( utc)?|date of .*|\w*datum"
)
_DATE_HINT = re.compile(r"dat|day|time|since|born|\b(start|end|due)\b|( at| on|[^e]ed)$")
_REMEDY = "correct it, or leave the column out with --ignore"
_PADDED = re.compile(r"0\d{3,}|\+\d{9,}")
_WORD_BREAK = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z])")


def features(
    sheet: Sheet,
    wanted: list[int],
    by_name: bool,
    decimal: str | None,
    missing: Sequence[str],
    notes: list[str],
) -> tuple[Matrix, list[int]]:
    """The matrix, and the sheet's columns that it holds."""
    rows, markers, matrix = len(sheet.positions), rough_numbers(missing), sheet.matrix
    if matrix is not None and not isinstance(matrix, np.ndarray):
        return _sparse_columns(sheet, matrix, wanted), wanted
    if matrix is not None and wanted and wanted[-1] - wanted[0] < len(wanted) and not markers:
        view = matrix[:, wanted[0] : wanted[-1] + 1]
        if view.dtype.kind != "f" or all(np.isfinite(view[at]).all() for at in row_blocks(view)):
            return view, wanted

    dtype = np.result_type(float if matrix is None else matrix.dtype, np.float32)
    job = f"a copy of {rows:,} × {len(wanted):,} values, without gaps or unused columns,"
    require_memory(2 * rows * len(wanted) * dtype.itemsize, job, "choose fewer with --columns")
    if matrix is None:
        found = _numeric_columns(sheet, wanted, by_name, decimal, missing, notes)
        wanted = list(found)
        values = np.stack(list(found.values()) or [np.zeros(rows)], 1, dtype=dtype)[:, : len(found)]
        del found
    else:
        values = np.empty((rows, len(wanted)), dtype)
    for at in row_blocks(values if matrix is None else matrix):
        block = values[at] if matrix is None else matrix[at][:, wanted]
        values[at] = np.where(np.isin(block, markers), np.nan, block) if markers else block
        if (infinite := np.isinf(values[at])).any():
            row, column = np.argwhere(infinite)[0]
            place = sheet.place(at.start + row, wanted[column])
            raise ValueError(f"{place}: the value is infinite; {_REMEDY}")
    return _fill_gaps(values, wanted, sheet.names, notes)


def _sparse_columns(sheet: Sheet, matrix: Any, wanted: list[int]) -> Matrix:
    if not wanted:
        raise ValueError("no column of numbers is left to use.")
    if len(wanted) < matrix.shape[1]:
        matrix = assembled((matrix[at][:, wanted] for at in row_blocks(matrix)), matrix.size)
    for at in row_blocks(matrix):
        if not (finite := np.isfinite((block := matrix[at]).data)).all():
            row, column = (each[finite.argmin()] for each in block.tocoo().coords)
            place = sheet.place(at.start + row, wanted[column])
            raise ValueError(f"{place}: the value is NaN or infinite; {_REMEDY}")
    return matrix


def _numeric_columns(
    sheet: Sheet,
    wanted: list[int],
    by_name: bool,
    decimal: str | None,
    missing: Sequence[str],
    notes: list[str],
) -> dict[int, np.ndarray]:
    def note(sentence: str, columns: list[int]) -> None:
        if columns:
            notes.append(sentence.format(quoted([sheet.names[at] for at in columns], 30)))

    if not by_name:
        index = [at for at in wanted if sheet.names[at] in sheet.index]
        note("Left out {} as the rows' names (--columns keeps them).", index)
        wanted = [at for at in wanted if at not in index]
    reader = NumberReader(sheet, decimal, missing)
    found = {at: values for at in wanted if (values := reader.read(at)) is not None}
    text = [at for at in wanted if at not in found]
    note(f"Left out {counted(len(text), 'text column')}: {{}}.", text)
    notes.extend(filter(None, (_partly_numeric(sheet, at) for at in text)))

    words = {at: _words(sheet.names[at]) for at in found}
    hinted = [at for at in found if _DATE.fullmatch(words[at]) or _DATE_HINT.search(words[at])]
    hinted = [at for at in hinted if _could_be_dates(found[at], rough_numbers(missing))]
    dates = [at for at in hinted if not by_name and _DATE.fullmatch(words[at])]
    note("Left out {} as dates written as numbers (--columns keeps them).", dates)
    found = {at: values for at, values in found.items() if at not in dates}
    if reader.units:
        notes.append(f"Read numbers without the unit beside them: {quoted(reader.units)}.")
    if assumed := list(reader.assumptions.values()):
        notes.append(f"Chose the decimal mark to read {quoted(assumed)} (--decimal).")
    note("Kept {}, which may be codes (--ignore).", [at for at in found if _has_codes(sheet, at)])
    counters = [at for at in found if _is_identifier(words[at], found[at])]
    note("Kept {}, which may only number the rows (--ignore).", counters)
    doubtful = [at for at in hinted if at in found]
    note("Kept {}, which may be dates written as numbers (--ignore).", doubtful)
    if len(found) > 1:
        rows = np.arange(len(sheet.positions))
        for values in found.values():
            rows = rows[np.isnan(values[rows])]
        if 0 < len(rows) < len(sheet.positions):
            where = (
                f"{'line' if sheet.separator else 'row'} {quoted(sheet.positions[rows].tolist())}"
            )
            notes.append(f"Kept rows without any number, which may be headings: {where}.")
    return found


def _fill_gaps(
    values: np.ndarray, indices: list[int], names: list[str], notes: list[str]
) -> tuple[np.ndarray, list[int]]:
    counts = np.isnan(values).sum(axis=0)
    if (empty := counts == len(values)).any():
        dropped = [names[at] for at in itertools.compress(indices, empty)]
        notes.append(f"Left out {counted(len(dropped), 'empty column')}: {quoted(dropped, 30)}.")
        values, counts = values[:, ~empty], counts[~empty]
        indices = list(itertools.compress(indices, ~empty))
    if not indices:
        raise ValueError(" ".join(["no column of numbers is left to use.", *notes]))
    gappy = [at for at in np.argsort(-counts, kind="stable") if counts[at]]
    for at in gappy:
        gaps = np.isnan(values[:, at])
        known = values[~gaps, at]
        # A rounded mean would give a constant column a spread, which scaling then magnifies.
        values[gaps, at] = np.clip(known.mean(dtype=float), known.min(), known.max())
    if gappy:
        each = "; ".join(
            f"{count:,} in {quoted([names[indices[at]] for at in alike], 5)}"
            for count, alike in itertools.islice(itertools.groupby(gappy, counts.item), 20)
        )
        more = "; fewer in others" if len(set(counts[gappy])) > 20 else ""
        where = f"{counted(counts.sum(), 'gap')} in {counted(len(gappy), 'column')}"
        notes.append(f"Filled {where} with the column's mean: {each}{more}.")
    return values, indices


def _partly_numeric(sheet: Sheet, at: int) -> str | None:
    """Why a column that a user may think numeric was left out."""
    cells = sheet.columns[at].as_text()[:1000].to_pylist()
    words = [row for row, cell in enumerate(cells) if not is_gap(cell) and not looks_numeric(cell)]
    if not words or sum(map(looks_numeric, cells)) < len(words):
        return None
    return f"Numbers are mixed with text at {sheet.place(words[0], at)}: {cells[words[0]]!r}."


def _has_codes(sheet: Sheet, at: int) -> bool:
    """Postal codes and telephone numbers: no measurement is written as 01234 or +4915112345."""
    text = sheet.columns[at].text
    cells = [] if text is None else text[:30].to_pylist()
    return any(map(_PADDED.fullmatch, cells))


def _words(name: str) -> str:
    """'OrderDate' and 'order_date' as 'order date'."""
    return _WORD_BREAK.sub(" ", name).strip().casefold()


def _could_be_dates(values: np.ndarray, markers: list[float]) -> bool:
    known = values[~np.isnan(values) & ~np.isin(values, markers)]
    return known.size > 0 and any(a <= known.min() and known.max() <= b for a, b in _DATE_SPANS)


def _is_identifier(words: str, values: np.ndarray) -> bool:
    counts_up = len(values) > 5 and values[1] == values[0] + 1 and (np.diff(values) == 1).all()
    return bool(counts_up) or words == "index" or words.rpartition(" ")[2] == "id"
