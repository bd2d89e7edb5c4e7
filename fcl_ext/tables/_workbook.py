"""Excel and OpenDocument workbooks."""

import inspect
import io
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from fcl_ext._common.memory import require_memory
from fcl_ext.tables._sheet import ADVICE, Grid
from fcl_ext.tables._wording import quoted

# Peak bytes of memory per byte of file.
_GROWTH = 40
_DAMAGE = CalamineError, ElementTree.ParseError, zipfile.BadZipFile
_ODS_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"

# The first and the last cell of a merged range, each as row and column.
Merge = tuple[tuple[int, int], tuple[int, int]]


def read_workbook(path: Path, sheet: str | None, notes: list[str]) -> Grid:
    require_memory(path.stat().st_size * _GROWTH, "reading it", ADVICE)
    try:
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        if sheet is not None and sheet not in book.sheet_names:
            raise ValueError(
                f"there is no sheet {sheet!r}; the sheets are {quoted(book.sheet_names)}"
            )
        sheets = [each for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
        names = [each.name for each in sheets if each.visible == SheetVisibleEnum.Visible]
        if not names and sheet is None:
            raise ValueError("it has no visible worksheet; choose one with --sheet")
        ods = _ods_content(path)
        asked = names if sheet is None else [sheet]
        candidates = (_load(book, name, with_merges=ods is None) for name in asked)
        contents = ((each, each.to_python()) for each in candidates)
        chosen, rows = max(contents, key=lambda each: sum(len(r) - r.count("") for r in each[1]))
        merges = chosen.merged_cell_ranges if ods is None else list(_ods_merges(ods, chosen.name))
    except BaseException as error:
        # Before 0.11, calamine panics on a cut-off file, with a class that cannot be imported.
        if not (isinstance(error, _DAMAGE) or type(error).__name__ == "PanicException"):
            raise
        raise ValueError(f"it cannot be read as a workbook ({error})") from None
    if sheet is None and len(names) > 1:
        notes.append(f"Read {chosen.name!r}, the largest of the sheets {quoted(names)} (--sheet).")

    first_row, first_column = chosen.start or (0, 0)
    # A label merged down over its rows is stored in the first of them alone.
    for (top, left), (bottom, _) in merges or ():
        if top >= first_row and 0 <= left - first_column < chosen.width:
            merged = rows[top - first_row : bottom - first_row + 1]
            for row in merged:
                row[left - first_column] = merged[0][left - first_column]
    cells = [cell for row in rows for cell in row]
    stored = np.array([cell if type(cell) in (int, float) else np.nan for cell in cells], float)
    text = pa.array(map(_as_text, cells), pa.large_string(), size=len(cells))
    at, ones = np.arange(len(rows)), np.ones(len(rows), int)
    return Grid(
        text, at * chosen.width, ones, ones * chosen.width, at + first_row + 1, None, stored
    )


def _load(book: CalamineWorkbook, name: str, with_merges: bool) -> CalamineSheet:
    # Before 0.12, which needs Python 3.11, calamine loads them unasked.
    if "load_merged_cells" in inspect.signature(book.get_sheet_by_name).parameters:
        return book.get_sheet_by_name(name, load_merged_cells=with_merges)
    return book.get_sheet_by_name(name)


def _ods_content(path: Path) -> bytes | None:
    """The sheets of an OpenDocument file, whatever its name. Excel's formats give None."""
    with path.open("rb") as file:
        # An .xls is no archive, though it may hold one.
        if file.read(2) != b"PK":
            return None
        with zipfile.ZipFile(file) as archive:
            return archive.read("content.xml") if "content.xml" in archive.namelist() else None


def _ods_merges(content: bytes, sheet: str) -> Iterator[Merge]:
    """Cells merged over rows, which calamine reports for Excel's formats alone."""
    if not re.search(rb"number-rows-spanned=.(?!1\D)", content):
        return
    top, merges = 0, []
    for _, element in ElementTree.iterparse(io.BytesIO(content)):
        if element.tag == f"{_ODS_TABLE}table-row":
            left = 0
            for cell in element:
                if (height := int(cell.get(f"{_ODS_TABLE}number-rows-spanned", 1))) > 1:
                    merges.append(((top, left), (top + height - 1, left)))
                left += int(cell.get(f"{_ODS_TABLE}number-columns-repeated", 1))
            top += int(element.get(f"{_ODS_TABLE}number-rows-repeated", 1))
            element.clear()
        elif element.tag == f"{_ODS_TABLE}table":
            if element.get(f"{_ODS_TABLE}name") == sheet:
                yield from merges
            top, merges = 0, []


def _as_text(cell: object) -> str:
    return f"{cell:.15g}" if isinstance(cell, float) else str(cell)
