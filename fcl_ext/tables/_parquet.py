"""Parquet files. The metadata that pandas writes says which columns name the rows."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from fcl_ext._common.memory import require_memory
from fcl_ext.tables._names import NameIndex, distinct_names
from fcl_ext.tables._sheet import ADVICE, Column, Sheet

_UNNAMED = "__index_level_"


def read_parquet(
    path: Path, labels: Sequence[str], ignore: Sequence[str], notes: list[str]
) -> Sheet:
    try:
        with pq.ParquetFile(path) as file:
            schema, rows = file.schema_arrow, file.metadata.num_rows
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            unpacked = sum(group.total_byte_size for group in groups)
            require_memory(3 * max(8 * rows * len(schema), unpacked), "reading it", ADVICE)
            levels = (schema.pandas_metadata or {}).get("index_columns", [])
            asked, ignored = (
                {schema.names[at] for at in NameIndex(schema.names).many(each, strict=False)}
                for each in (labels, ignore)
            )
            asked.update(name for name in schema.names if name in levels)
            # An ignored column stays unread, unless it could be the rows' names.
            unread = ignored - asked - {each.name for each in list(schema)[:3] if _is_plain(each)}
            read = list(dict.fromkeys(name for name in schema.names if name not in unread))
            table = file.read(read if unread else None)
        # pandas cannot restore every dtype that it records, such as Arrow's lists.
        frame = table.to_pandas(ignore_metadata=True, integer_object_nulls=True)
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"it cannot be read as Parquet ({error})") from None

    series, pairs = (cells for _, cells in frame.items()), []
    for name in schema.names:
        if name in unread or name in asked:
            pairs.append((name, Column() if name in unread else _text(next(series))))
        else:
            pairs += _columns(name, next(series))
    index = {name: column for name, column in pairs if name in levels}
    for level in (each for each in levels if isinstance(each, dict)):  # stored as a range
        steps = range(level["start"], level["stop"], level["step"])
        name = _UNNAMED if level["name"] in (None, *schema.names) else str(level["name"])
        if len(steps) == rows and (name != _UNNAMED or steps != range(rows)):
            index[name] = _text(pd.Series(steps))
            pairs.append((name, index[name]))
    pairs = [(name, column) for name, column in pairs if not name.startswith(_UNNAMED)]
    header = distinct_names([name for name, _ in pairs], notes)
    return Sheet(header, [column for _, column in pairs], np.arange(1, rows + 1), index=index)


def _is_plain(field: pa.Field) -> bool:
    return pa.types.is_primitive(field.type) or "string" in str(field.type)


def _columns(name: str, cells: pd.Series) -> Iterator[tuple[str, Column]]:
    """What is neither numbers nor plain text becomes a column without cells."""
    known = cells.dropna()
    kind = pd.api.types.infer_dtype(getattr(cells.dtype, "categories", known))
    if kind in ("integer", "floating", "decimal", "boolean"):
        yield name, Column(stored=cells.astype(float).to_numpy())
    elif kind in ("string", "date", "datetime64", "empty"):
        yield name, _text(cells)
    elif len(shapes := {getattr(cell, "shape", ()) for cell in known}) == 1 and any(*shapes):
        embedding = pd.DataFrame(np.stack(known.tolist()), known.index).reindex(cells.index)
        for at, part in embedding.items():
            yield from _columns(f"{name}[{at}]", part)
    else:
        yield name, Column()


def _text(cells: pd.Series) -> Column:
    """As pandas prints them."""
    words = (cells.map(_printed) if cells.dtype == object else cells).astype(str).to_numpy()
    return Column(pa.array(np.where(cells.isna(), "", words), pa.large_string()))


def _printed(cell: object) -> str:
    if isinstance(cell, bytes):  # Some writers do not mark their text as text.
        text = cell.decode(errors="surrogateescape")
        return text if text.isprintable() else f"0x{cell.hex()}"
    return str(cell)
