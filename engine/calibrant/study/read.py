"""Files to tables."""

import csv
from pathlib import Path
from typing import Any

import pandas as pd
from scipy import sparse

from calibrant.errors import InputError, unknown

_IDS = "\0ids"
_MISSING = ["", "NA", "NaN", "nan", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null"]
"""In values only: NA may be an id, and None a treatment."""


def separator(path: Path) -> str:
    """The field separator of a text table: whichever splits its header most."""
    header = pd.read_csv(path, sep="\0", header=None, nrows=1, quoting=csv.QUOTE_NONE, dtype=str)
    return max(
        "\t,; ", key=lambda mark: (mark != " " and str(header.iat[0, 0]).count(mark), mark == " ")
    )


def read_table(path: Path, text: bool = False) -> pd.DataFrame:
    """A delimited table, compressed or not, indexed by its first column as text."""
    try:
        sep = separator(path)
        top = pd.read_csv(path, sep=sep, header=None, nrows=1, dtype=str, na_filter=False)
        header = top.iloc[0]
        if header.duplicated().any():
            twice = header[header.duplicated()].iloc[0]
            raise InputError(f"the column '{twice}' occurs twice. Give each column its own name")
        # R's write.table leaves the first column without a name.
        first = pd.read_csv(path, sep=sep, nrows=1, dtype=str)
        unnamed = len(first) > 0 and not isinstance(first.index, pd.RangeIndex)
        if first.index.nlevels > 1:
            raise InputError("line 2 has more fields than the header")
        names = [_IDS, *header.iloc[0 if unnamed else 1 :]]
        table = pd.read_csv(
            path,
            sep=sep,
            skiprows=1,
            names=names,
            dtype=str if text else {_IDS: str},
            keep_default_na=False,
            na_values=dict.fromkeys(names[1:], _MISSING),
            index_col=False,
        )
    except (OSError, ValueError, EOFError) as error:
        raise InputError(f"Cannot read {path} as a table: {str(error).strip()}.") from error
    return table.set_index(_IDS).rename_axis(None if unnamed else header.iloc[0])


def read_annotated(path: Path) -> Any:
    import anndata

    try:
        return anndata.read_h5ad(path)
    except (OSError, KeyError, TypeError) as error:
        raise InputError(f"Cannot read {path} as an AnnData file: {error}.") from error


def annotated_values(annotated: Any, layer: str | None) -> Any:
    """Samples by features, as an AnnData object stores them."""
    if layer is not None and layer not in annotated.layers:
        raise unknown("layer", layer, annotated.layers)
    return annotated.X if layer is None else annotated.layers[layer]


def annotated_matrix(annotated: Any, layer: str | None) -> pd.DataFrame:
    """Features by samples from an AnnData object."""
    values = annotated_values(annotated, layer)
    values = values.toarray() if sparse.issparse(values) else values
    return pd.DataFrame(values.T, index=annotated.var_names, columns=annotated.obs_names)
