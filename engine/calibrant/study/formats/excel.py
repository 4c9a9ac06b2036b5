"""Workbooks. A cell that holds a number is that number, however it is displayed."""

from datetime import datetime
from pathlib import Path

import pandas as pd

from calibrant.errors import some, unknown
from calibrant.study import limits
from calibrant.study.formats import grid, numbers
from calibrant.study.formats.contents import Contents
from calibrant.study.formats.text import reading

SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def _text(cell: object) -> str:
    return str(cell).removesuffix(" 00:00:00") if isinstance(cell, datetime) else str(cell)


def _value(cell: object) -> object:
    return cell if type(cell) in (int, float) else _text(cell)


def _worksheet(book: pd.ExcelFile, layer: str | None, skip: bool) -> tuple[str, pd.DataFrame]:
    """The one called `layer`, or the first visible table; with `skip`, the first beside that."""
    from python_calamine import SheetVisibleEnum

    if layer is not None and layer not in book.sheet_names:
        raise unknown("worksheet", layer, book.sheet_names)
    sheets, names = book.book.sheets_metadata, sorted(book.sheet_names, key=lambda n: n != layer)
    shown = {sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible} | {layer}
    for name in filter(shown.__contains__, names):
        cells = pd.read_excel(book, name, header=None, dtype=object, na_filter=False).fillna("")
        if name == layer or ((cells.head(grid.LOOKED_AT) != "").sum(axis=1) > 1).sum() > 1:
            if not skip:
                return name, cells
            skip = False
    raise ValueError("it lacks a visible worksheet with that table")


def read(path: Path, text: bool = False, layer: str | None = None, skip: bool = False) -> Contents:
    from python_calamine import CalamineError

    limits.require_workbook(path)
    with reading(path, "a workbook", CalamineError), pd.ExcelFile(path, "calamine") as book:
        name, cells = _worksheet(book, layer, skip)
        others = [other for other in book.sheet_names if other != name]
        rows = cells.head(grid.LOOKED_AT).map(_text).to_numpy().tolist()
        header = grid.header_of(rows)
        body = cells[header.row + 1 :].reset_index(drop=True)
        body[header.ids] = body[header.ids].map(_text)
        table = grid.labelled(body, header)[0].map(_text if text else _value)
        table = table.mask(table.isin(grid.MISSING))
        table = table if text else numbers.parsed(table)
    notes = grid.above(header, rows, path.name)
    if others:
        role = "sheet" if text else "matrix"
        notes += (f"The {role} is the worksheet '{name}' of {path.name}, and not {some(others)}.",)
    return Contents(table, "Excel", notes)
