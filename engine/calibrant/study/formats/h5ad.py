"""AnnData, as a file or an object. Its `.obs` is the sheet."""

from pathlib import Path
from typing import Any

import pandas as pd
from scipy import sparse

from calibrant.errors import InputError, some, unknown
from calibrant.study import limits
from calibrant.study.formats.contents import Contents
from calibrant.study.formats.text import reading

FORMAT = "h5ad"


def read(path: Path) -> Contents:
    import anndata
    import h5py

    with reading(path, "an AnnData file", KeyError, TypeError):
        with h5py.File(path) as file:
            held = {name: file.get(name) for name in ("X", "raw/X")} | dict(file.get("layers", {}))
            dense = [each.size for each in held.values() if isinstance(each, h5py.Dataset)]
            stored = [each["data"].size for each in held.values() if isinstance(each, h5py.Group)]
        limits.require(path, max(dense, default=0), sum(stored))
        return Contents(anndata.read_h5ad(path), FORMAT)


def read_sheet(path: Path) -> Contents:
    """The `.obs` alone, however large the matrix is."""
    import anndata
    import h5py

    with reading(path, "an AnnData file", KeyError, TypeError), h5py.File(path) as file:
        return Contents(pd.DataFrame(anndata.io.read_elem(file["obs"])), FORMAT)


def write_sheet(sheet: pd.DataFrame, path: Path) -> None:
    import anndata

    anndata.AnnData(obs=sheet).write_h5ad(path)


def values_of(annotated: Any, layer: str | None) -> Any:
    """Samples by features, as the object stores them."""
    layers = [name for name in annotated.layers if name]
    if layer is not None and layer not in layers:
        if not layers:
            raise InputError(f"There is no layer '{layer}', nor any other. Leave out --layer.")
        raise unknown("layer", layer, layers)
    if layer is None and annotated.X is None:
        raise InputError(f"The AnnData has no X. Give --layer; it has {some(layers) or 'none'}.")
    return annotated.X if layer is None else annotated.layers[layer]


def table_of(annotated: Any, layer: str | None) -> pd.DataFrame:
    """Features by samples."""
    values = values_of(annotated, layer)
    values = values.toarray() if sparse.issparse(values) else values
    return pd.DataFrame(values.T, index=annotated.var_names, columns=annotated.obs_names)
