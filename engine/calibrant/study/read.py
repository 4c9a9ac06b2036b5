"""Choosing the reader for what the user gave."""

from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from calibrant.errors import InputError, some
from calibrant.study.formats import cls, delimited, excel, gct, geo, h5ad, parquet, per_sample, tenx
from calibrant.study.formats.contents import Contents
from calibrant.study.formats.text import suffix

_FOREIGN = (".rds", ".rda", ".rdata", ".loom", ".zip", ".tar", ".tgz", ".gctx", ".bam", ".vcf")


@dataclass(frozen=True)
class Given:
    """The data and the sheet, read but not yet joined. It serves any number of studies."""

    matrix: Contents
    sheet: Contents
    data: Path | None
    samples: Path | None
    layer: str | None
    """That of an AnnData. Other formats take theirs while they are read."""


def read_sheet(path: Path, text: bool = True) -> Contents:
    """A table in any format that holds nothing else."""
    kind = suffix(path)
    if kind in _FOREIGN:
        raise InputError(
            f"{path} is in a format that is not read ({kind}). Unpack it or export it as CSV, "
            "Parquet or h5ad."
        )
    if kind in excel.SUFFIXES:
        return excel.read(path, text)
    if kind in parquet.SUFFIXES:
        return parquet.read(path)
    if kind == ".cls":
        return cls.read(path)
    if geo.is_series(path):
        return geo.read_sheet(path) if text else geo.read(path)
    return delimited.read(path, text)


def read_table(path: Path, text: bool = False) -> pd.DataFrame:
    """A table, indexed by its first column as text."""
    return read_sheet(path, text).data


def _read_folder(folder: Path, layer: str | None) -> Contents:
    matrices = tenx.matrices_in(folder)
    if len(matrices) > 1:
        raise InputError(f"{folder} has several 10x matrices. Give one of {some(matrices)}.")
    return tenx.read_matrix(matrices[0], layer) if matrices else per_sample.read(folder, layer)


def _read_genotypes(path: Path) -> Contents:
    from calibrant.study.plink import read_plink

    calls, variants, sheet, notes = read_plink(path)
    return Contents(calls, "PLINK", tuple(notes), sheet, kind="genotypes", variants=variants)


def _read_matrix(path: Path, layer: str | None) -> tuple[Contents, str | None]:
    """And the layer, unless the reader has used it."""
    kind = suffix(path)
    if path.is_dir():
        return _read_folder(path, layer), None
    if kind in (".mtx", ".h5"):
        return (tenx.read_h5 if kind == ".h5" else tenx.read_matrix)(path, layer), None
    if kind in excel.SUFFIXES:
        return excel.read(path, layer=layer), None
    reader = {".h5ad": h5ad.read, ".gct": gct.read, ".bed": _read_genotypes}.get(kind)
    return reader(path) if reader else read_sheet(path, text=False), layer


def _gather_cells(cells: Any) -> Given:
    path = Path(cells) if isinstance(cells, str | PathLike) else None
    if path:
        sheet = h5ad.read_sheet(path) if suffix(path) == ".h5ad" else read_sheet(path)
    else:
        sheet = Contents(cells.obs if hasattr(cells, "obs_names") else cells)
    if not isinstance(sheet.data, pd.DataFrame):
        raise InputError(f"The cells must be a DataFrame, an AnnData or a path, not {type(cells)}.")
    return Given(Contents(None), sheet, path, None, None)


def gather(data: Any, samples: Any, layer: str | None, cells_only: bool = False) -> Given:
    """Read whichever of the two are paths. The sheet goes first, as it is quick to refuse.

    With `cells_only`, the sheet is all the data, and no matrix is read.
    """
    if cells_only:
        return _gather_cells(data if samples is None else samples)
    data_path = Path(data) if isinstance(data, str | PathLike) else None
    sheet_path = Path(samples) if isinstance(samples, str | PathLike) else None
    if sheet_path and sheet_path == data_path and suffix(sheet_path) in excel.SUFFIXES:
        sheet = excel.read(sheet_path, text=True, layer=layer, skip=True)
    else:
        sheet = read_sheet(sheet_path) if sheet_path else Contents(samples)
    matrix, layer = _read_matrix(data_path, layer) if data_path else (Contents(data), layer)
    if hasattr(matrix.data, "obs_names"):
        if layer == "raw" and layer not in matrix.data.layers and matrix.data.raw is not None:
            matrix, layer = replace(matrix, data=matrix.data.raw.to_adata()), None
        matrix = replace(matrix, sheet=matrix.data.obs)
    elif not isinstance(matrix.data, pd.DataFrame):
        raise InputError(f"The data must be a DataFrame, an AnnData or a path, not {type(data)}.")
    elif layer is not None:
        raise InputError(f"{data_path or 'A DataFrame'} has no layers. Leave out --layer.")
    if samples is None:
        sheet = Contents(matrix.sheet)
    return Given(matrix, sheet, data_path, sheet_path, layer)
