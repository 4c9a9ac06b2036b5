"""From what the user has to a study."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from calibrant.errors import InputError
from calibrant.study import matrix
from calibrant.study.design import Design
from calibrant.study.match import match
from calibrant.study.read import annotated_matrix, annotated_values, read_annotated, read_table
from calibrant.study.sheet import select, settle
from calibrant.study.sparse import is_large
from calibrant.study.study import Kind, Source, Study


def _text_labels(table: pd.DataFrame) -> pd.DataFrame:
    return table.set_axis(table.index.map(str)).set_axis(table.columns.map(str), axis="columns")


def load(
    data: Any,
    samples: pd.DataFrame | str | PathLike[str] | None,
    design: Design,
    *,
    where: Mapping[str, Sequence[str]] | None = None,
    layer: str | None = None,
    kind: Kind | None = None,
) -> Study:
    """Read, join and type a study. `data` is a DataFrame, an AnnData, or a file of either."""
    data_path = Path(data) if isinstance(data, str | PathLike) else None
    sheet_path = Path(samples) if isinstance(samples, str | PathLike) else None
    variants, reading = None, list[str]()
    if data_path and data_path.suffix == ".bed":
        from calibrant.study.plink import read_plink

        (data, variants, listed, reading), kind = read_plink(data_path), "genotypes"
        samples = listed if samples is None else samples
    elif data_path:
        data = read_annotated(data_path) if data_path.suffix == ".h5ad" else read_table(data_path)
    sheet = read_table(sheet_path, text=True) if sheet_path else samples
    annotated = data if hasattr(data, "obs_names") else None
    stored = None
    if annotated is not None:
        if is_large(values := annotated_values(annotated, layer)):
            # The samples are matched and selected by their row numbers.
            stored = values, annotated.var_names.map(str)
            data = pd.Series(range(annotated.n_obs), annotated.obs_names).to_frame().T
        else:
            data = annotated_matrix(annotated, layer)
        sheet = annotated.obs if sheet is None else sheet
    elif layer is not None:
        raise InputError("--layer applies to AnnData input only.")
    if not isinstance(data, pd.DataFrame):
        raise InputError(f"The data must be a DataFrame, an AnnData or a path, not {type(data)}.")
    if sheet is None and not design.test:
        sheet = pd.DataFrame({"sample": data.columns}, index=data.columns)
    if not isinstance(sheet, pd.DataFrame):
        raise InputError("A table needs its sample sheet: give --samples.")
    name = str(data_path or "The matrix")
    if data.empty or not len(sheet):
        raise InputError(f"{name if data.empty else sheet_path or 'The sheet'} has no data in it.")

    data, sheet = _text_labels(data), _text_labels(sheet)
    ids = data.columns
    data, sheet, notes = match(data, sheet)
    if not design.test and (design.columns or design.levels):
        raise InputError("A design needs its tested column: give --test.")
    sheet, design = settle(select(sheet, where or {}), design)
    if stored:
        data, cleaning = matrix.clean_sparse(*stored, data.iloc[0][sheet.index], kind, name)
    else:
        data, cleaning = matrix.clean(data[sheet.index], name)
    values, totals = matrix.entries(data)
    if kind == "counts" and values.min(initial=0) < 0:
        raise InputError(f"{name} has negative values, so it does not hold counts.")
    kind = kind or matrix.kind_of(data)
    if kind == "counts" and len(empty := data.columns[totals == 0]):
        raise InputError(f"Sample '{empty[0]}' of {name} has no counts. Leave it out.")
    if kind != "counts" and isinstance(data, pd.DataFrame):
        data = data.astype(float)  # draws of whole intensities are not whole
    if annotated is not None:
        annotated = annotated[ids.isin(sheet.index)] if sheet.index.isin(ids).all() else None
    source = Source(data_path, sheet_path, annotated, variants)
    study = Study(data, sheet, design, kind, (*reading, *notes, *cleaning), source)
    if not study.varying.any():
        raise InputError(f"Every feature of {name} is constant, so there is nothing to test.")
    return study
