"""The binary form in which data goes to a worker and back. `worker.R` has the same for R.

A value is a little-endian int32 for its kind, one for its length, and then its contents. Text is
a byte count and NUL-terminated UTF-8 strings. A record is its names, as text, and then its values.
Reading it runs no code.
"""

import io
import struct
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

RECORD, TEXT, DOUBLE, INTEGER, BOOLEAN = range(5)
DTYPES = {DOUBLE: "<f8", INTEGER: "<i4", BOOLEAN: "?"}

Record = dict[str, Any]


def _parts(value: Any) -> Iterator[bytes]:
    if isinstance(value, dict):
        yield struct.pack("<ii", RECORD, len(value))
        for each in (list(value), *value.values()):
            yield from _parts(each)
    elif isinstance(value, list):
        text = "\0".join([*value, ""]).encode()
        yield struct.pack("<iii", TEXT, len(value), len(text)) + text
    else:
        kind = {"b": BOOLEAN, "i": INTEGER}.get(value.dtype.kind, DOUBLE)
        if kind == INTEGER and np.abs(value).max(initial=0) >= 2**31:
            kind = DOUBLE
        yield struct.pack("<ii", kind, value.size)
        yield value.astype(DTYPES[kind], copy=False).tobytes()


def encode(record: Record) -> bytes:
    """Values are records, lists of strings, and arrays, which are flattened."""
    return b"".join(_parts(record))


def _value(stream: io.BytesIO) -> Any:
    kind, length = struct.unpack("<ii", stream.read(8))
    if kind == RECORD:
        return {name: _value(stream) for name in _value(stream)}
    if kind == TEXT:
        (size,) = struct.unpack("<i", stream.read(4))
        return stream.read(size).decode(errors="replace").split("\0")[:-1]
    dtype = np.dtype(DTYPES[kind])
    return np.frombuffer(stream.read(length * dtype.itemsize), dtype, length)


def decode(data: bytes) -> Record:
    return dict(_value(io.BytesIO(data)))


def _from_column(column: pd.Series) -> Any:
    if pd.api.types.is_numeric_dtype(column):
        plain = isinstance(column.dtype, np.dtype)
        return column.to_numpy() if plain else column.to_numpy(np.float64, na_value=np.nan)
    if not isinstance(column.dtype, pd.CategoricalDtype):
        column = column.map(str, na_action="ignore").astype("category")
    return {"codes": column.cat.codes.to_numpy(), "levels": list(map(str, column.cat.categories))}


def _to_column(value: Any) -> Any:
    if isinstance(value, dict):
        return pd.Categorical.from_codes(value["codes"], value["levels"])
    return value.astype(np.int64) if value.dtype.kind == "i" else value


def from_table(table: pd.DataFrame) -> Record:
    if isinstance(table.index, pd.MultiIndex):  # as `pd.concat` gives for a table of each part
        table = table.reset_index(allow_duplicates=True)
    return {
        "index": list(map(str, table.index.tolist())),
        "names": list(map(str, table.columns)),
        "columns": {str(n): _from_column(column) for n, (_, column) in enumerate(table.items())},
    }


def to_table(record: Record) -> pd.DataFrame:
    columns = {place: _to_column(value) for place, value in record["columns"].items()}
    return pd.DataFrame(columns, index=record["index"]).set_axis(record["names"], axis="columns")


class Sets(dict[str, list[str]]):
    """Each set's features. pandas would copy them with a table's `attrs` in every operation."""

    def __deepcopy__(self, memo: object) -> "Sets":
        return self


def _to_sets(record: Record, features: pd.Index) -> Sets:
    members = np.split(features.to_numpy()[record["members"]], np.cumsum(record["sizes"])[:-1])
    return Sets(zip(record["names"], map(list, members), strict=True))


def to_arguments(record: Record) -> tuple[Any, pd.DataFrame]:
    """The `data` and `samples` of `analyze`."""
    samples, features = to_table(record["samples"]), to_table(record["features"])
    design = record["design"]
    single = {name: next(iter(design[name]), None) for name in ("test", "unit", "event")}
    samples.attrs = design | single
    if "sets" in record:
        samples.attrs["sets"] = _to_sets(record["sets"], features.index)
    values, dtype = record["values"], record["dtype"][0]
    if not isinstance(values, dict):
        values = values.reshape(len(samples), -1).astype(dtype)
    if "annotated" not in record:
        return pd.DataFrame(values.T, index=features.index, columns=samples.index), samples

    from anndata import AnnData
    from scipy import sparse

    form = record["annotated"]
    if isinstance(values, dict):
        parts = values["data"].astype(dtype), values["indices"].copy(), values["indptr"].copy()
        values = sparse.csc_matrix(parts, shape=(len(samples), len(features)))
    matrix = getattr(sparse, form["sparse"][0])(values) if form["sparse"] else values
    layers = {name: matrix.copy() for name in form["layers"]}
    return AnnData(matrix, obs=samples.copy(), var=features, layers=layers), samples
