"""Finds the table in a grid: its header, and which rows above and below are not data."""

import functools
import itertools
import math
import re
from collections.abc import Collection, Sequence

import numpy as np
import pyarrow.compute as pc

from fcl_ext.tables import _geo
from fcl_ext.tables._names import NameIndex, distinct_names, folded, tidy
from fcl_ext.tables._numbers import is_gap, looks_numeric, mostly_numbers, rough_numbers
from fcl_ext.tables._sheet import Grid, Sheet, are_groups, are_names
from fcl_ext.tables._wording import counted, quoted

_HEAD = 200  # rows searched for the header
_SUMMARY = "(grand |sub)?totals?|sum|summe|gesamt|totale|totaal|average|mean|合计|合計"
_SUBTOTAL = rf"(?i)^({_SUMMARY}|all):?$|^(sub[- ]?)?total\b|^(\S+ ){{1,2}}(sub)?total$"
# These are names too, so they are skipped only below a summary.
_STATISTIC = r"median|min(imum)?|max(imum)?|count|n|s[de]m?|std?\.? ?(dev\w*\.?)?|standard .*"


class Layout:
    """Tells the rows of data by the columns that hold numbers further down."""

    def __init__(self, grid: Grid, notes: list[str]) -> None:
        self._grid, self._notes, self._height = grid, notes, len(grid.widths)
        if self._height < 2:
            raise ValueError("it has no rows of data" if self._height else "it is empty")
        self._word = "line" if grid.separator else "row"
        self._row = functools.cache(grid.row)
        self._head = range(min(self._height, _HEAD))
        body = [self._row(at) for at in self._head[len(self._head) // 2 :][:9]]
        self._filled = int(np.median([sum(map(bool, row)) for row in body]))
        self._width = max(map(len, body))
        columns = enumerate(itertools.zip_longest(*body, fillvalue=""))
        numeric = (at for at, cells in columns if mostly_numbers(cells))
        self._numeric = list(itertools.islice(numeric, 100))  # So many tell enough.

    def sheet(self, labels: Sequence[str], samples: Collection[str]) -> Sheet:
        """The names of label columns, or of samples, settle a header that looks like data."""
        if _geo.is_series_matrix(self._grid):
            rows, self._numeric = _geo.table_rows(self._grid), []
            fields = _geo.fields_of_samples(self._grid)
            return self._columns(rows[1:], self._row(rows[0]), True, fields)
        header = self._header(labels, samples)
        if header is None:
            first = next((at for at in self._head if self._numbers(at)), 0)
            names = [""] * len(self._row(first))
            self._notes.append("Found no header, so the columns are 'column 1', 'column 2', ….")
        else:
            first, names = header + 1, self._names(header)
            if 0 < self._numbers(header) == len(self._numeric):
                self._notes.append(f"Took the numbers in {self._place(header)} for names.")
            while first < len(self._head) - 1 and self._holds_units(first):
                first += 1
        end = self._height
        for at in range(end - 1, first, -1):
            if self._is_footer(first, at, len(names)):
                end = at
            elif not re.fullmatch(_STATISTIC, folded(next(filter(None, self._row(at))))):
                break
        if first == end:
            raise ValueError("it has no rows of data")
        if skipped := [at for at in (*range(first), *range(end, self._height)) if at != header]:
            count = counted(len(skipped), self._word)
            self._notes.append(f"Skipped {count} around the data: {self._quoted(skipped)}.")

        rows = np.arange(first, end)
        if header is not None and self._numeric:  # Files joined end to end repeat their header.
            alike = rows[np.asarray(pc.equal(self._grid.text(0, rows), self._row(header)[0]))]
            if repeats := [at for at in alike if self._grid.row(at) == self._row(header)]:
                rows = np.setdiff1d(rows, repeats)
                self._notes.append(f"Skipped {counted(len(repeats), 'repeat')} of the header.")
        margins = {}
        for at in range(first):
            cells = self._row(at)
            lead = next(place for place, cell in enumerate(cells) if cell)
            is_named = lead == 0 or lead not in self._numeric or cells[lead] in NameIndex(labels)
            if sum(map(bool, cells)) > 2 and (at != header or are_groups(cells[1:])):
                name = tidy(cells[lead]) if is_named else self._place(at)
                margins[name] = [""] * (lead + is_named) + cells[lead + is_named :]
        return self._columns(rows, names, header is not None, margins)

    def sample_sheet(self, asked: Sequence[str]) -> Sheet:
        """It may hold no numbers to tell its rows by, so its header is its first full line."""
        if _geo.is_series_matrix(self._grid):
            return _geo.sample_sheet(self._grid)
        least = max(2, self._filled - 1)
        filled = [sum(map(bool, self._row(at))) for at in self._head]
        header = next((at for at in self._head if filled[at] >= least), 0)
        # Names of groups of columns leave gaps, and stand above the names that were asked for.
        if header + 1 < len(filled) and filled[header] < filled[header + 1]:
            above, below = (NameIndex(self._names(at)) for at in (header, header + 1))
            header += any(name in below and name not in above for name in asked)
        rows = header + 1 + np.flatnonzero(self._grid.widths[header + 1 :] > (self._width > 1))
        if not len(rows):
            raise ValueError("it has no rows of data")
        self._numeric = []
        return self._columns(rows, self._names(header), True, {})

    def _columns(
        self, rows: np.ndarray, names: list[str], headed: bool, margins: dict[str, list[str]]
    ) -> Sheet:
        grid, widths = self._grid, self._grid.widths[rows]
        if (widths == len(names) + 1).all() and self._has_row_names(rows):
            names = ["", *names]
        if len(self._numeric) > 1:
            rows = self._without_summaries(rows, len(names))
            widths = grid.widths[rows]
        named = max((at + 1 for at, name in enumerate(names) if name), default=len(names))
        for at in rows[widths != len(names)]:
            if grid.widths[at] < named or any(grid.row(at)[named:]):
                cause = f"an unquoted {grid.separator!r} inside a cell"
                raise ValueError(
                    f"{self._place(at)} has {counted(grid.widths[at], 'cell')} where the table has "
                    f"{counted(len(names), 'column')}; look for "
                    f"{cause if grid.widths[at] > len(names) else 'a cut-off line'}, or give the "
                    "right --separator"
                )
        columns = dict(enumerate(grid.columns(range(min(len(names), widths.min())), rows)))
        for at in [at for at in columns if not names[at]]:
            if columns[at].as_text().unique().to_pylist() == [""]:
                del columns[at]
        # pandas and R give their row names no heading, and pandas reads that as "Unnamed: 0".
        unnamed = itertools.takewhile(re.compile(r"(Unnamed: 0[.\d]*)?").fullmatch, names)
        levels = range(len(list(unnamed)) if headed else 0)
        names = distinct_names(names, self._notes)
        index = {names[at]: columns[at] for at in levels if at in columns}
        kept = [names[at] for at in columns]
        sheet = Sheet(kept, list(columns.values()), grid.positions[rows], grid.separator, index)
        for name, cells in margins.items():
            sheet.margins[name] = [cells[at] if at < len(cells) else "" for at in columns]
        return sheet

    def _without_summaries(self, rows: np.ndarray, width: int) -> np.ndarray:
        """Without headings and subtotals between the rows. A name such as "ALL" or "Total protein"
        makes no subtotal, unless its numbers are the sums or the means of the rows beside it."""
        grid = self._grid
        full = rows[grid.widths[rows] >= max(width, self._numeric[-1] + 1)]
        blank = full if self._numeric[0] else full[:0]
        for at in range(1, width):
            if len(blank):
                blank = blank[np.asarray(pc.equal(grid.text(at, blank), ""))]
        full = np.setdiff1d(full, blank)
        texts = [grid.text(at, full) for at in range(2) if at not in self._numeric]
        named = sum(np.asarray(pc.match_substring_regex(text, _SUBTOTAL)) for text in texts)
        sums = []
        candidates = np.flatnonzero(named).tolist()
        for at, before, after in zip(
            candidates, [-1, *candidates], [*candidates[1:], len(full)], strict=False
        ):
            # Spreadsheets put a subtotal below its rows, and pivot tables above them.
            runs = full[before + 1 : at], full[at + 1 : after]
            is_plain = re.search(r"(?i)\b(sub[- ]?|grand )total", " ".join(grid.row(full[at])[:2]))
            if is_plain or any(self._sums_up(run, full[at], 2, True) for run in runs):
                sums.append(full[at])
        for noun, found in (("heading", list(blank)), ("subtotal", sums)):
            if found:
                count = counted(len(found), noun)
                self._notes.append(f"Left out {count} between the rows: {self._quoted(found)}.")
        return np.setdiff1d(rows, [*blank, *sums]) if sums or len(blank) else rows

    def _sums_up(self, rows: np.ndarray, last: int, least: int, or_means: bool = False) -> bool:
        """Whether `last` holds the totals of the rows. Each must have `least` parts besides 0."""
        row = self._grid.row(last)
        totals = [at for at in self._numeric if at < len(row) and looks_numeric(row[at])][:5]
        # Nobody adds a total by hand below very many rows, and the check is slow.
        if not least <= len(rows) <= 100_000 or len(totals) < 2:
            return False
        for at in totals:
            *values, total = rough_numbers([*self._grid.text(at, rows).to_pylist(), row[at]])
            if sum(map(bool, values)) < least:
                return False
            is_mean = or_means and math.isclose(sum(values) / len(values), total, rel_tol=1e-3)
            if not (is_mean or math.isclose(sum(values), total, rel_tol=1e-6)):
                return False
        return True

    def _header(self, labels: Sequence[str], samples: Collection[str]) -> int | None:
        wanted = set(map(folded, labels))

        def has_label(at: int) -> bool:
            if not wanted or wanted.isdisjoint(map(folded, self._names(at))):
                return False
            # Above a column of features' names, a row of groups is not the header.
            below = self._grid.text(0, np.array(self._head[at:]))
            return not (are_groups(self._measurements(at)) and are_names(below))

        def names_samples(at: int) -> bool:
            cells = self._measurements(at)
            return (
                2 * len(set(cells).intersection(samples)) > len(cells) > 2
                and self._row(at)[0] not in samples
            )

        def distinct(at: int) -> int:
            return len({cell for cell in self._names(at) if not is_gap(cell)})

        def merit(at: int) -> tuple[bool, bool, int, int, int]:
            # A header has more distinct cells than group names or units, and no blank line below.
            fits = not any(self._names(at)[self._width :])
            return has_label(at), fits, distinct(at), self._grid.positions[at] - at, -at

        width, candidates, data = self._filled, list[int](), 0
        for at in self._head:
            row = self._row(at)
            filled = sum(map(bool, row))
            if 2 * filled <= width and (filled < 2 or len(row) < width or not row[-1]):
                continue  # a title
            is_indented = not any(
                cell for each in (*candidates, at) for cell in self._row(each)[:2]
            )
            if candidates and is_indented and self._numbers(at):
                continue  # MS-DIAL numbers the samples' batches above its header.
            if not self._numbers(at) or has_label(at):
                candidates.append(at)
            elif len(row) >= width:
                named = any(2 * distinct(each) > width or has_label(each) for each in candidates)
                # pandas writes a row of names for each level, and each fills every column.
                named |= sum(all(self._measurements(each)) for each in candidates) > 1 and width > 2
                if not named and not data and (names_samples(at) or self._is_numeric_header(at)):
                    return at
                data += 1
                # Export details such as "Rows,30" look like data in a narrow table, so read on.
                if data == 3 or (named and width > 2):
                    break
        return max(candidates, key=merit, default=None)

    def _names(self, at: int) -> list[str]:
        """Without the # that NumPy puts before a header."""
        first, *rest = self._row(at)
        if first == "#" and self._grid.separator == " " and rest:
            return rest
        return [re.sub("^# (?!of )", "", first) if self._grid.separator else first, *rest]

    def _measurements(self, at: int) -> list[str]:
        row = self._row(at)
        return [row[column] for column in self._numeric if column < len(row)]

    def _numbers(self, at: int) -> int:
        return sum(map(looks_numeric, self._measurements(at)))

    def _is_numeric_header(self, at: int) -> bool:
        """Years, wavelengths or 0, 1, 2… as column names."""
        cells = [cell for cell in self._measurements(at) if not is_gap(cell)]
        if len(numbers := rough_numbers(cells)) < len(cells):
            return True
        steps = np.diff(numbers)
        if not len(steps) or not ((steps > 0).all() or (steps < 0).all()):
            return False
        words = [(i, cell) for i, cell in enumerate(self._row(at)) if not looks_numeric(cell)]
        below = self._head[at + 1 : 60]
        recurs = any(self._row(b)[i : i + 1] == [cell] for i, cell in words if cell for b in below)
        evenly_spaced = len(steps) >= 2 and np.allclose(steps, steps[0])
        unlikely = len(steps) > 2 or all(map(str.isdigit, cells))  # to be in order by chance
        return not recurs and bool((words and unlikely) or evenly_spaced or numbers == [0, 1])

    def _holds_units(self, at: int) -> bool:
        words = not all(map(is_gap, self._measurements(at)))
        return (words and not self._numbers(at)) or all(map(is_gap, self._row(at)))

    def _has_row_names(self, rows: np.ndarray) -> bool:
        """R writes no name above its row names; but a separator inside a cell also adds one."""
        head = [self._row(at) for at in rows[:60]]
        firsts = [row[0] for row in head]
        counts_rows = firsts == [str(number + 1) for number in range(len(head))]
        may_name = self._grid.separator != "," and all(map(str.isdigit, firsts))
        split = any(map(looks_numeric, firsts)) and not (counts_rows or may_name)
        return all(row[-1] for row in head) and len(set(firsts)) == len(head) and not split

    def _is_footer(self, first: int, last: int, width: int) -> bool:
        row = self._row(last)
        rows = first + np.flatnonzero(self._grid.widths[first:last] >= width)

        def above(column: int) -> list[str]:
            return self._grid.text(column, rows).to_pylist()

        word, *others = filter(None, row)
        remark = not others or (word[0] == "#" and not self._numbers(last))
        if remark and word == row[0] and width > 1 and not looks_numeric(word):
            return word not in above(0)  # or else a label alone
        if len(row) < width:
            return False
        if re.fullmatch(_SUMMARY, folded(word).rstrip(":")) and row.index(word) < width:
            return word not in above(row.index(word))  # or else a category's name
        # A few small counts can add up to the last one by chance.
        return self._sums_up(rows, last, 3)

    def _place(self, at: int) -> str:
        return f"{self._word} {self._grid.positions[at]}"

    def _quoted(self, rows: list[int]) -> str:
        texts = [" ".join(filter(None, self._grid.row(at))) for at in rows[:5]]
        texts = [text if len(text) <= 40 else text[:39] + "…" for text in texts]
        places = [f"{self._place(at)}: {text}" for at, text in zip(rows, texts, strict=False)]
        return quoted([*places, *rows[5:]], 5)
