"""Reads a column's text as numbers, in whichever notation the file uses."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fcl_ext.tables._cell import GAPS, Number, is_gap, looks_numeric, parse, rough_number
from fcl_ext.tables._names import folded
from fcl_ext.tables._sheet import Sheet
from fcl_ext.tables._wording import listing

_GROUPED = r"^[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}$"  # 1.234 is either about one or over a thousand
_NUMERIC_SHARE = 0.8  # of a column's filled cells; with fewer numbers it is a column of text


def _proven_marks(numbers: Iterable[Number | None]) -> set[str]:
    return {mark for each in numbers if each and len(each.readings) == 1 for mark in each.readings}


class NumberReader:
    """Turns a sheet's columns into floats, with NaN for gaps."""

    def __init__(self, sheet: Sheet, decimal: str | None, missing: Sequence[str]) -> None:
        self._sheet = sheet
        self._decimal = decimal
        self._gaps = pa.array(sorted(GAPS | set(map(folded, missing))), pa.large_string())
        self._missing_numbers = [rough_number(word) for word in missing if looks_numeric(word)]
        self.units: dict[str, str] = {}
        self.assumed_decimal: list[str] = []

    def read(self, index: int) -> np.ndarray | None:
        """None for a column of text."""
        column = self._sheet.columns[index]
        if column.text is None:
            values = None if column.stored is None else column.stored.astype(float)
        else:
            values = self._from_text(index, column.text, column.stored)
        if values is None:
            return None
        if self._missing_numbers:
            values = np.where(np.isin(values, self._missing_numbers), np.nan, values)
        for row in np.flatnonzero(np.isinf(values))[:1]:
            raise ValueError(
                f"{self._sheet.place(row, index)}: the value is infinite; "
                "correct it, or leave the column out with --ignore"
            )
        return values

    def _from_text(
        self, index: int, text: pa.Array, stored: np.ndarray | None
    ) -> np.ndarray | None:
        settled = pc.is_in(pc.utf8_lower(text), self._gaps)
        if stored is not None:
            settled = pc.or_(settled, ~np.isnan(stored))
        text = pc.if_else(settled, None, text)
        values = self._plain(text)
        if values is None:
            values = self._any_notation(index, text, stored)
        if values is None or stored is None:
            return values
        return np.where(np.isnan(stored), values, stored)

    def _plain(self, text: pa.Array) -> np.ndarray | None:
        """The fast way, for plain numbers whose decimal mark the first cells show."""
        head = text.slice(0, 1000).drop_null().slice(0, 30).to_pylist()
        clear = "".join(cell for cell in head if not re.match(_GROUPED, cell))
        mark = self._decimal or next((mark for mark in ".," if mark in clear), None)
        try:
            if mark != "." and pc.any(pc.match_substring(text, ".")).as_py():
                return None
            text = pc.replace_substring(text, ",", ".") if mark == "," else text
            return text.cast(pa.float64()).to_numpy(zero_copy_only=False)
        except pa.ArrowInvalid:
            return None

    def _any_notation(
        self, index: int, text: pa.Array, stored: np.ndarray | None
    ) -> np.ndarray | None:
        encoded = text.dictionary_encode()
        cells = encoded.dictionary.to_pylist()
        codes = encoded.indices.fill_null(len(cells)).to_numpy()
        numbers = [parse(cell) for cell in cells]
        counts = np.bincount(codes, minlength=len(cells) + 1)[:-1]
        in_file = 0 if stored is None else int((~np.isnan(stored)).sum())

        units: Counter[str] = Counter({"": in_file})
        for number, count in zip(numbers, counts, strict=True):
            if number:
                units[number.unit] += count
        unit = max(units, key=lambda each: units[each] * (10 if each else 1))
        # A unit may be left off some cells, but 5 g among kilograms is not a 5.
        numbers = [each if each and each.unit in ("", unit) else None for each in numbers]
        if units[""] + (units[unit] if unit else 0) < _NUMERIC_SHARE * (counts.sum() + in_file):
            return None

        def refuse(code: int, problem: str) -> ValueError:
            place = self._sheet.place(int(np.argmax(codes == code)), index)
            return ValueError(f"{place}: {cells[code]!r} {problem}")

        doubtful = [code for code, each in enumerate(numbers) if each and each.ambiguous]
        mark = self._decimal_mark(index, numbers, cells[doubtful[0]]) if doubtful else self._decimal
        values = np.full(len(cells) + 1, np.nan)
        for code, number in enumerate(numbers):
            if number is None:
                raise refuse(
                    code,
                    "is not a number like the rest of its column; correct it, count it as a gap "
                    "with --missing, or leave the column out with --ignore",
                )
            if number.ambiguous and not mark:
                choices = listing(sorted(number.readings.values())).replace(", ", " or ")
                raise refuse(code, f"could be {choices}; give the decimal mark with --decimal")
            if self._decimal and self._decimal not in number.readings:
                raise refuse(code, f"is not a number with the decimal mark {self._decimal!r}")
            values[code] = number.readings.get(mark or "", next(iter(number.readings.values())))
        if unit:
            self.units[self._sheet.names[index]] = unit
        return values[codes]

    def _decimal_mark(self, index: int, numbers: list[Number | None], example: str) -> str | None:
        """The user's word, else the column's other cells, else the other columns, else custom."""
        if self._decimal:
            return self._decimal
        marks = _proven_marks(numbers) or self._marks_in_file
        if marks:
            return next(iter(marks)) if len(marks) == 1 else None
        if self._sheet.comma_separated:
            return "."
        if all(number.ambiguous for number in numbers if number):
            # Three decimals throughout. Were they thousands, only the column's scale would be off.
            self.assumed_decimal.append(self._sheet.names[index])
            return "," if "," in example else "."
        return None

    @cached_property
    def _marks_in_file(self) -> set[str]:
        marks: set[str] = set()
        for column in self._sheet.columns:
            if column.text is not None:
                cells = column.text.slice(0, 100).to_pylist()
                if column.stored is not None:  # a stored number shows no notation
                    cells = [c for c, x in zip(cells, column.stored, strict=False) if np.isnan(x)]
                numbers = [parse(cell) for cell in cells if not is_gap(cell)]
                if all(numbers):
                    marks |= _proven_marks(numbers)
        return marks
