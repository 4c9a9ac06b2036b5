"""A draw of the counts of cell types, as the sheet of cells that a user's program reads."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from calibrant.runners.workers.task import Draw
from calibrant.study import Study
from calibrant.study.formats import delimited, h5ad, parquet


def cells_of(study: Study, draw: Draw) -> pd.DataFrame:
    """The columns that vary within a sample would show the real types, so they are left out."""
    counts, given = draw.data(study).to_numpy().T, study.source.sheet
    assert given is not None
    sample, code = np.divmod(np.repeat(np.arange(counts.size), counts.ravel()), len(study.data))
    cells = study.sheet_with(draw.x).iloc[sample]
    cells = cells.assign(
        **{str(study.design.abundance): pd.Categorical.from_codes(code, study.data.index)}
    )
    ids = pd.Index(np.char.add("cell", np.arange(len(cells)).astype(str)), name=given.index.name)
    return cells[given.columns.intersection(cells.columns, sort=False)].set_axis(ids)


def cells_writer(study: Study, form: str) -> Callable[[Draw, Path], None]:
    """In this format of the user's file, or as CSV if it is empty."""
    source = study.source
    assert source.sheet is not None
    ids = not isinstance(source.sheet.index, pd.RangeIndex)
    top = delimited.top_of(source.data) if source.data and form == delimited.FORMAT else None

    def write(draw: Draw, path: Path) -> None:
        cells = cells_of(study, draw)
        if form == h5ad.FORMAT:
            h5ad.write_sheet(cells, path)
        elif form == parquet.FORMAT:
            cells.to_parquet(path, index=ids)
        elif top:
            label = False if top.header.short else None
            cells.to_csv(path, sep=top.separator, decimal=top.decimal, index=ids, index_label=label)
        else:
            cells.to_csv(path, index=ids)

    return write
