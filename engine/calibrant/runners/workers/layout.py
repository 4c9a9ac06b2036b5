"""Writing a draw in the layout of the user's own files."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from calibrant.errors import InputError
from calibrant.runners.workers.arguments import arguments
from calibrant.runners.workers.cell_sheet import cells_writer
from calibrant.runners.workers.cells import Cells, ParquetCells, TextCells
from calibrant.runners.workers.inside.exchange import to_arguments
from calibrant.runners.workers.task import Draw
from calibrant.study import Study, matrix
from calibrant.study.formats import cls, delimited, gct, h5ad, parquet
from calibrant.study.load import text_labels
from calibrant.study.match import indexings, match

Writer = Callable[[Draw, Path], None]
_WRITABLE = (delimited.FORMAT, gct.FORMAT, cls.FORMAT, parquet.FORMAT, h5ad.FORMAT)


def require_writable(study: Study) -> None:
    source = study.source
    for path, form in zip((source.data, source.samples), source.formats, strict=True):
        if path and form not in _WRITABLE:
            raise InputError(
                f"--writes and --command get each draw in the layout of your files, and that of "
                f"{path} ({form}) cannot be written. Save it as CSV, Parquet or h5ad and have the "
                "method read that, or give the script a function analyze(data, samples)."
            )
    if source.formats[0] == h5ad.FORMAT and not study.in_one_piece:
        raise InputError(
            f"--writes and --command need the sheet to spell ids as {source.data} does."
        )


def _cells(path: Path, form: str) -> Cells:
    return ParquetCells(path) if form == parquet.FORMAT else TextCells(path, form == gct.FORMAT)


def _table_writer(study: Study, table: Cells) -> Writer:
    # Numbered cells go through the steps of loading, and come out where the study has them.
    numbers = np.arange(table.cells.size).reshape(table.cells.shape)
    numbered = text_labels(pd.DataFrame(numbers, table.table.index, table.table.columns))
    if (named := matrix.ids_after_numbers(text_labels(table.table))) is not None:
        numbered = numbered.iloc[:, 1:].set_axis(named)
    numbered = match(numbered, study.source.sheet)[0]
    numbered = numbered.set_axis(matrix.distinct(numbered.index))
    places = numbered.loc[study.data.index, study.data.columns].to_numpy()
    dropped = numbered.drop(columns=study.data.columns).iloc[0].to_numpy(dtype=np.intp)
    rows, columns = np.unravel_index(dropped, numbers.shape)
    if places[0, 1] - places[0, 0] >= len(table.columns):
        table.rows[rows] = False
    else:
        table.columns[columns] = False

    def write(draw: Draw, path: Path) -> None:
        cells = table.cells.copy()
        cells.flat[places] = table.spelled(draw.data(study).to_numpy(dtype=object))
        table.write(cells, path)

    return write


def data_writer(study: Study) -> Writer:
    """Writes the matrix as the user's file has it. Without a file: CSV, or else h5ad."""
    source = study.source
    if study.design.abundance:
        return cells_writer(study, source.formats[0])
    if source.annotated is not None:
        record = arguments(study, annotate=True)
        return lambda draw, path: to_arguments(record(draw))[0].write_h5ad(path)
    if source.data is not None:
        return _table_writer(study, _cells(source.data, source.formats[0]))
    return lambda draw, path: draw.data(study).to_csv(path, index_label="feature")


def _labels_writer(study: Study, source: Path) -> Writer:
    def write(draw: Draw, path: Path) -> None:
        path.write_text(cls.respelled(source, study.sheet_with(draw.x)), encoding="utf-8")

    return write


def sheet_writer(study: Study) -> Writer:
    """Writes the sheet as the user's file has it, or else as CSV."""
    source, ids = study.source, study.sheet.index
    if study.design.abundance:
        return cells_writer(study, "")
    if source.samples is None:
        return lambda draw, path: study.sheet_with(draw.x).to_csv(path, index_label="sample")
    if source.formats[1] == cls.FORMAT:
        return _labels_writer(study, source.samples)
    table = _cells(source.samples, source.formats[1])
    listed = next(each.index for each in indexings(source.sheet) if ids.isin(each.index).all())
    rows, table.rows = listed.get_indexer(ids), listed.isin(ids)
    columns, spellings = {}, {}
    for name in () if study.design.interaction else study.design.labels:  # its labels never move
        if name not in table.table:
            raise InputError(f"Make the ids the first column of {source.samples}, not '{name}'.")
        columns[name] = table.table.columns.get_loc(name)
        typed = pd.Series(table.cells[rows, columns[name]]).groupby(study.sheet[name].to_numpy())
        spellings[name] = {level: texts.mode()[0] for level, texts in typed}

    def write(draw: Draw, path: Path) -> None:
        cells, drawn = table.cells.copy(), study.sheet_with(draw.x)
        for name, column in columns.items():
            cells[rows, column] = [spellings[name].get(each, each) for each in drawn[name]]
        table.write(cells, path)

    return write
