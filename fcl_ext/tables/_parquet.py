"""Parquet files, whose numbers need no parsing."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from fcl_ext._memory import require_memory
from fcl_ext.tables._sheet import Column, Sheet, sheet_of, text_array

_ADVICE = "save the numbers as .npy, which is read in pieces"


def read_parquet(path: Path, notes: list[str]) -> Sheet:
    try:
        with pq.ParquetFile(path) as file:
            cells = file.metadata.num_rows * file.metadata.num_columns
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            unpacked = sum(group.total_byte_size for group in groups)
            require_memory(3 * max(8 * cells, unpacked), "reading it", _ADVICE)
            table = file.read()
    except pa.ArrowException as error:
        raise ValueError(f"it cannot be read as Parquet ({error})") from None
    pairs = [
        pair
        for name, chunks in zip(table.column_names, table.columns, strict=True)
        if not name.startswith("__index_level_")  # pandas's row numbers
        for pair in _arrow_columns(name, chunks.combine_chunks())
    ]
    return sheet_of(pairs, table.num_rows, notes)


def _arrow_columns(name: str, array: pa.Array) -> Iterator[tuple[str, Column]]:
    kinds = pa.types
    if kinds.is_dictionary(array.type):
        array = array.dictionary_decode()
    kind = array.type
    if kinds.is_list(kind) or kinds.is_large_list(kind) or kinds.is_fixed_size_list(kind):
        lengths = pc.list_value_length(array).drop_null().unique().to_pylist()
        if len(lengths) == 1:  # an embedding in each cell
            for index in range(lengths[0]):
                yield from _arrow_columns(f"{name}[{index}]", pc.list_element(array, index))
            return
    if kinds.is_integer(kind) or kinds.is_floating(kind) or kinds.is_decimal(kind):
        numbers = array.cast(pa.float64(), safe=False) if kinds.is_decimal(kind) else array
        yield name, Column(stored=numbers.to_numpy(zero_copy_only=False))
    elif kinds.is_nested(kind) or "binary" in str(kind) or kinds.is_duration(kind):
        yield name, Column(text_array([f"({kind})"] * len(array)))
    else:
        text = array.cast(pa.large_string()).fill_null("")
        yield name, Column(text=pc.utf8_trim_whitespace(text))
