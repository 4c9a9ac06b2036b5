"""Writing a draw in the layout of the user's own files."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from calibrant.study import Study, matrix
from calibrant.study.match import match
from calibrant.study.read import read_table, separator
from calibrant_loop.workers.arguments import arguments
from calibrant_loop.workers.inside.exchange import to_arguments
from calibrant_loop.workers.task import Draw

Writer = Callable[[Draw, Path], None]


class _Text:
    """A delimited file as its cells, so that what is not replaced is written back as it was."""

    def __init__(self, path: Path) -> None:
        self._sep = separator(path)
        options = {"sep": self._sep, "header": None, "dtype": str, "na_filter": False}
        header = list(pd.read_csv(path, nrows=1, **options).iloc[0])
        self.labelled = read_table(path, text=True)
        rows, columns = self.labelled.shape
        cells = pd.read_csv(path, names=range(columns + 1), **options).tail(rows)
        self.cells = cells.iloc[:, 1:].to_numpy(dtype=object)
        self._index, self._columns = pd.Index(cells[0]), pd.Index(header[-columns:])
        self._corner = header[0] if len(header) > columns else False  # R leaves it out.
        self.rows, self.columns = np.ones(rows, dtype=bool), np.ones(columns, dtype=bool)

    def write(self, cells: np.ndarray, path: Path) -> None:
        table = pd.DataFrame(cells, index=self._index.rename(None), columns=self._columns)
        table.loc[self.rows, self.columns].to_csv(
            path,
            sep=self._sep,
            index_label=self._corner,
            compression={"method": "gzip", "compresslevel": 1} if path.suffix == ".gz" else "infer",
        )


def _whole_sheet(study: Study) -> pd.DataFrame:
    """With the samples that --where dropped."""
    path = study.source.samples
    return study.sheet if path is None else read_table(path, text=True)


def _table_writer(study: Study, path: Path) -> Writer:
    text = _Text(path)
    # Numbered cells go through the steps of loading, and come out where the study has them.
    numbers = np.arange(text.cells.size).reshape(text.cells.shape)
    numbered = pd.DataFrame(numbers, text.labelled.index.map(str), text.labelled.columns.map(str))
    numbered = match(numbered, _whole_sheet(study))[0]
    places = matrix.clean(numbered[study.data.columns], str(path))[0].to_numpy()
    dropped = numbered.drop(columns=study.data.columns).iloc[0].to_numpy(dtype=np.intp)
    rows, columns = np.unravel_index(dropped, numbers.shape)
    if places[0, 1] - places[0, 0] >= numbers.shape[1]:
        text.rows[rows] = False
    else:
        text.columns[columns] = False

    def write(draw: Draw, path: Path) -> None:
        cells = text.cells.copy()
        cells.flat[places] = draw.data(study).to_numpy(dtype=object)
        text.write(cells, path)

    return write


def data_writer(study: Study) -> Writer:
    """Writes the matrix as the user's file has it. Without a file: CSV, or else h5ad."""
    if study.source.annotated is not None:
        record = arguments(study, annotate=True)
        return lambda draw, path: to_arguments(record(draw))[0].write_h5ad(path)
    if study.source.data is not None:
        return _table_writer(study, study.source.data)
    return lambda draw, path: draw.data(study).to_csv(path, index_label="feature")


def sheet_writer(study: Study) -> Writer:
    """Writes the sheet as the user's file has it, or else as CSV."""
    if study.source.samples is None:
        return lambda draw, path: study.sheet_with(draw.x).to_csv(path, index_label="sample")
    text, test = _Text(study.source.samples), study.design.test
    rows = text.labelled.index.get_indexer(study.sheet.index)
    text.rows = np.isin(np.arange(len(text.rows)), rows)
    if test not in text.labelled:  # none, or an interaction: either way no label moves
        return lambda draw, path: text.write(text.cells, path)
    column = text.labelled.columns.get_loc(test)
    spelling = dict(zip(study.sheet[test], text.cells[rows, column], strict=True))

    def write(draw: Draw, path: Path) -> None:
        cells = text.cells.copy()
        cells[rows, column] = [
            spelling.get(value, str(value)) for value in study.sheet_with(draw.x)[test]
        ]
        text.write(cells, path)

    return write
