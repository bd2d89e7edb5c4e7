"""Parquet and NumPy files, whose numbers need no parsing."""

import math
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from fcl_ext._memory import require_memory
from fcl_ext.tables._sheet import Column, NameIndex, Sheet, distinct_names, listing

_ADVICE = "save the numbers as .npy, which is read in pieces"


@dataclass
class Matrix:
    """A NumPy file's rows, which stay on disk where they can."""

    values: np.ndarray
    names: list[str]
    image_shape: tuple[int, ...] | None
    labels: Column | None = None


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
    return _sheet(pairs, table.num_rows, notes)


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
        yield name, _text_column([f"({kind})"] * len(array))
    else:
        text = array.cast(pa.large_string()).fill_null("")
        yield name, Column(text=pc.utf8_trim_whitespace(text))


def _text_column(cells: list[str]) -> Column:
    return Column(text=pc.utf8_trim_whitespace(pa.array(cells, pa.large_string())))


def array_column(array: np.ndarray) -> Column:
    if array.dtype.kind in "iufb":
        return Column(stored=array)
    if array.dtype.kind == "S":
        return _text_column([cell.decode(errors="replace") for cell in array])
    return _text_column([str(cell) for cell in array])


def _sheet(pairs: list[tuple[str, Column]], rows: int, notes: list[str]) -> Sheet:
    names = distinct_names([name for name, _ in pairs], notes)
    return Sheet(names, [column for _, column in pairs], np.arange(1, rows + 1), notes=notes)


def _load(path: Path) -> np.ndarray | dict[str, np.ndarray]:
    if zipfile.is_zipfile(path) and path.suffix.lower() == ".npz":
        with _numpy_errors(), zipfile.ZipFile(path) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
        require_memory(unpacked, "unpacking it", _ADVICE)
    with _numpy_errors():
        loaded = np.load(path, mmap_mode="r")  # never unpickles
        if isinstance(loaded, np.ndarray):
            return loaded
        with loaded:
            return {key: np.asarray(loaded[key]) for key in loaded}


@contextmanager
def _numpy_errors() -> Iterator[None]:
    try:
        yield
    except (EOFError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        cause = str(error)
        if "pickle" in cause or "Python objects" in cause:
            cause = (
                "it holds something other than arrays of numbers or text; Python objects could "
                "run code when loaded, so convert them with .astype(float) or .astype(str)"
            )
        raise ValueError(f"it cannot be read as a NumPy file: {cause}") from None


def read_numpy(path: Path, label: str | None, notes: list[str]) -> Sheet | Matrix:
    """`label` is an array of the archive, or another .npy file; else it is left for a column."""
    loaded = _load(path)
    arrays = {"": loaded} if isinstance(loaded, np.ndarray) else loaded
    labels = None
    if label is not None and label.lower().endswith(".npy"):
        labels = np.asarray(_load(Path(label)))
    elif label is not None and len(arrays) > 1 and not label.isdigit():
        keys = list(arrays)
        if all(array.ndim == 1 for array in arrays.values()):
            return _arrays_as_columns(arrays, notes)
        labels = arrays.pop(keys[NameIndex(keys, "array").one(label)])
    names = arrays.pop("feature_names", None)

    if len(arrays) == 1 and (records := next(iter(arrays.values()))).dtype.names:
        return _arrays_as_columns({name: records[name] for name in records.dtype.names}, notes)
    tables = {key: array for key, array in arrays.items() if array.ndim > 1}
    if not tables:
        if len(arrays) > 1:
            return _arrays_as_columns(arrays, notes)
        raise ValueError("it holds no array with both rows and columns")
    matching = [key for key in tables if labels is not None and len(tables[key]) == len(labels)]
    key = max(matching or tables, key=lambda each: tables[each].size)
    if len(tables) > 1:
        notes.append(
            f"Read {key!r} among the arrays {listing(list(tables))}: the largest that fits."
        )
    return _matrix(tables[key], names, labels, notes)


def _arrays_as_columns(arrays: dict[str, np.ndarray], notes: list[str]) -> Sheet:
    shapes = {array.shape for array in arrays.values()}
    if len(shapes) > 1 or len(next(iter(shapes))) != 1:
        raise ValueError(f"its arrays are not columns of one length: {listing(sorted(shapes))}")
    pairs = [(name, array_column(array)) for name, array in arrays.items()]
    return _sheet(pairs, shapes.pop()[0], notes)


def _matrix(
    array: np.ndarray, names: np.ndarray | None, labels: np.ndarray | None, notes: list[str]
) -> Matrix:
    if array.dtype.kind not in "iufb":
        raise ValueError(f"its array holds {array.dtype}, not real numbers")
    rows, width = len(array), math.prod(array.shape[1:])
    if labels is not None and (labels.size != rows or labels.shape[:1] != (rows,)):
        raise ValueError(f"it has {rows:,} rows, but the labels have the shape {labels.shape}")
    if names is not None and names.shape != (width,):
        raise ValueError(f"it has {width:,} columns, but feature_names has the shape {names.shape}")
    image_shape = array.shape[1:] if array.ndim in (3, 4) else None
    if names is not None:
        header = list(names.astype(str))
    elif image_shape:
        header = [f"pixel {'_'.join(map(str, place))}" for place in np.ndindex(image_shape)]
    else:
        header = [str(index) for index in range(width)]
    column = None if labels is None else array_column(labels.reshape(rows))
    return Matrix(array.reshape(rows, width), distinct_names(header, notes), image_shape, column)
