"""The cells of a text file or a worksheet, before anything is known of their layout."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from fcl_ext.tables._sheet import Column, text_array

ADVICE = "save it as Parquet, or as .npy, which is read in pieces"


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


def pack(records: Iterable[tuple[int, list[str]]]) -> tuple[pa.Array, np.ndarray, np.ndarray]:
    pieces, widths, positions = [], [], []
    pending: list[str] = []
    for position, row in records:
        positions.append(position)
        widths.append(len(row))
        pending += row
        if len(pending) > 100_000:
            pieces.append(text_array(pending))
            pending = []
    pieces.append(text_array(pending))
    return pa.concat_arrays(pieces), np.array(widths, int), np.array(positions, int)
