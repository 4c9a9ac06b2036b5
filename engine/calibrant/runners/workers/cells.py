"""A user's table as its cells, so that what a draw does not replace is written back as it was."""

import csv
import gzip
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from calibrant.study.formats import delimited, gct, grid, numbers, parquet
from calibrant.study.formats.text import OPENERS

Array = NDArray[Any]
_OPENERS = {**OPENERS, ".gz": partial(gzip.open, compresslevel=1)}


class Cells:
    """`cells` are the values of `table`. Only the `rows` and `columns` marked are written."""

    def __init__(self, table: pd.DataFrame, cells: Array) -> None:
        self.table, self.cells = table, cells
        self.rows, self.columns = (np.ones(size, dtype=bool) for size in table.shape)

    def spelled(self, values: Array) -> Array:
        """Numbers as the file writes them."""
        return values

    def write(self, cells: Array, path: Path) -> None:
        raise NotImplementedError


class TextCells(Cells):
    def __init__(self, path: Path, is_gct: bool = False) -> None:
        self._top = top = delimited.top_of(path, gct.ABOVE * is_gct)
        table, rows, self._places = delimited.located(path, top, text=True)
        self._body = delimited.cells(path, top, dtype=str).fillna("").to_numpy(object)[rows]
        self._is_gct = is_gct
        super().__init__(table, self._body[:, self._places])
        self._decimal = ""

    def spelled(self, values: Array) -> Array:
        self._decimal = self._decimal or numbers.decimal_mark(self.table, self._top.decimal)
        gaps = pd.isna(values)
        if self._decimal == ",":
            values = np.char.replace(values.astype(str), ".", ",")
        return np.where(gaps, self._gap, values) if gaps.any() else values

    @cached_property
    def _gap(self) -> str:
        """The file's commonest word for a missing value."""
        marks = pd.Series(self.cells[np.isin(self.cells, grid.MISSING)])
        return str(marks.mode()[0]) if len(marks) else "NA"

    def write(self, cells: Array, path: Path) -> None:
        top, body, gone = self._top, self._body.copy(), self._places[~self.columns]
        body[:, self._places] = cells
        *above, header = top.lines
        names = np.array(delimited.split([header], top.separator)[0], dtype=object)
        if self._is_gct:
            above[1] = f"{self.rows.sum()}\t{self.columns.sum() - 1}\n"
        opener: Any = _OPENERS.get(path.suffix.lower(), open)
        with opener(path, "wt", encoding="utf-8", newline="") as file:
            file.writelines(above)
            writer = csv.writer(file, delimiter=top.separator, lineterminator="\n")
            writer.writerow(np.delete(names, gone - top.header.short))
            writer.writerows(np.delete(body[self.rows], gone, axis=1).tolist())


class ParquetCells(Cells):
    def __init__(self, path: Path) -> None:
        self._stored, self._ids = parquet.stored(path)
        table = parquet.indexed(self._stored, self._ids)
        super().__init__(table, table.to_numpy(object))

    def write(self, cells: Array, path: Path) -> None:
        values = pd.DataFrame(cells, self._stored.index, self.table.columns).infer_objects()
        values = values.astype(self.table.select_dtypes("category").dtypes.to_dict())
        table = pd.concat([self._stored.iloc[:, : self._ids], values.loc[:, self.columns]], axis=1)
        numbered = isinstance(table.index, pd.RangeIndex) and self._ids
        table[self.rows].to_parquet(path, index=not numbered)
