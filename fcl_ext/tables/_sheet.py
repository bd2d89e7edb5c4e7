"""What every file format is read into: named columns whose cells are not yet interpreted."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fcl_ext.tables._names import distinct_names


@dataclass
class Column:
    """Cells as text, as numbers stored by the file, or both (NaN where a cell is not a number)."""

    text: pa.Array | None = None
    stored: np.ndarray | None = None


@dataclass
class Sheet:
    names: list[str]
    columns: list[Column]
    positions: np.ndarray  # where each row stands in the file, from 1
    position_word: str = "row"
    comma_separated: bool = False
    notes: list[str] = field(default_factory=list)
    unnamed_first: bool = False  # pandas and R write their row names so

    def place(self, row: int, column: int) -> str:
        return f"{self.position_word} {self.positions[row]}, column {self.names[column]!r}"


@dataclass
class Matrix:
    """A NumPy file's rows, which stay on disk where they can."""

    values: np.ndarray
    names: list[str]
    image_shape: tuple[int, ...] | None
    labels: Column | None = None


def text_array(cells: list[str]) -> pa.Array:
    return pc.utf8_trim_whitespace(pa.array(cells, pa.large_string()))


def sheet_of(pairs: list[tuple[str, Column]], rows: int, notes: list[str]) -> Sheet:
    names = distinct_names([name for name, _ in pairs], notes)
    return Sheet(names, [column for _, column in pairs], np.arange(1, rows + 1), notes=notes)
