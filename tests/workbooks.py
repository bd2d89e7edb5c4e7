"""Writes rows as each kind of workbook."""

import datetime

import openpyxl
import xlwt
from odf import opendocument, text
from odf.table import CoveredTableCell, Table, TableCell, TableRow


def _xlsx(path, rows, merged):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for top, bottom, left in merged:
        book.active.merge_cells(None, top + 1, left + 1, bottom + 1, left + 1)
    book.save(path)


def _xls(path, rows, merged):
    book = xlwt.Workbook()
    sheet, day = book.add_sheet("Data"), xlwt.easyxf(num_format_str="yyyy-mm-dd")
    for top, row in enumerate(rows):
        for left, cell in enumerate(row):
            sheet.write(top, left, cell, day if type(cell) is datetime.date else xlwt.XFStyle())
    for top, bottom, left in merged:
        sheet.merged_ranges.append((top, bottom, left, left))
    book.save(path)


def _ods(path, rows, merged):
    """As LibreOffice writes it: empty rows and cells in runs, and covered cells under a merge."""
    book, other, sheet = opendocument.OpenDocumentSpreadsheet(), Table(name="A"), Table(name="B")
    other.addElement(TableRow())
    other.lastChild.addElement(TableCell(numberrowsspanned=9))
    sheet.addElement(TableRow(numberrowsrepeated=2))
    sheet.lastChild.addElement(TableCell(numbercolumnsrepeated=1024))
    heights = {(top, left): bottom - top + 1 for top, bottom, left in merged}
    for top, values in enumerate(rows):
        sheet.addElement(row := TableRow())
        row.addElement(TableCell(numbercolumnsrepeated=2))
        for left, value in enumerate(values):
            if value is None:
                row.addElement(CoveredTableCell())
                continue
            kind = {str: "string", datetime.date: "date"}.get(type(value), "float")
            stored = {"string": {}, "date": {"datevalue": value}, "float": {"value": value}}[kind]
            height = heights.get((top, left), 1)
            row.addElement(TableCell(valuetype=kind, numberrowsspanned=height, **stored))
            row.lastChild.addElement(text.P(text=str(value)))
    book.spreadsheet.addElement(other)
    book.spreadsheet.addElement(sheet)
    book.save(path)


def workbook(path, rows, merged=()):
    """`merged` holds the top row, bottom row and column of each range."""
    {".xlsx": _xlsx, ".xls": _xls, ".ods": _ods}[path.suffix](path, rows, merged)
    return path
