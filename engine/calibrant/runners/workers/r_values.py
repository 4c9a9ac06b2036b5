"""Values on their way to an R function, as R source, and on their way back, as JSON."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

_SPECIAL = {"nan": "NA", "inf": "Inf", "-inf": "-Inf", "True": "TRUE", "False": "FALSE"}


def _element(value: object) -> str:
    if isinstance(value, str):
        return json.dumps(value, ensure_ascii=False)
    if not isinstance(value, int | float):
        raise TypeError(f"a {type(value).__name__} cannot be given to R")
    return _SPECIAL.get(repr(value)) or (value.hex() if isinstance(value, float) else repr(value))


def _vector(values: Iterable[object]) -> str:
    return f"c({', '.join(map(_element, values))})"


def named(values: Mapping[Any, Any] | pd.DataFrame) -> list[str]:
    return [f"{_element(str(name))} = {to_r(value)}" for name, value in values.items()]


def to_r(value: Any) -> str:
    if value is None:
        return "NULL"
    if isinstance(value, pd.DataFrame):
        return f"data.frame({', '.join(named(value))}, check.names = FALSE, row.names = NULL)"
    if isinstance(value, Mapping):
        return f"list({', '.join(named(value))})"
    if isinstance(value, list | tuple):
        return f"list({', '.join(map(to_r, value))})"
    if isinstance(value, pd.Series):
        return f"structure({to_r(value.array)}, names = {_vector(map(str, value.index))})"
    if isinstance(value, pd.Categorical):
        return f"factor({_vector(value.tolist())}, {_vector(value.categories.tolist())})"
    array = np.asarray(value)
    vector = _vector(array.ravel(order="F").tolist())
    return f"array({vector}, {_vector(array.shape)})" if array.ndim > 1 else vector


def _from_record(record: dict[str, Any]) -> Any:
    kind, values, names = record["kind"], record["values"], record["names"]
    if kind == "table":
        columns = (each if np.ndim(each) else [each] for each in values)
        return pd.DataFrame(dict(zip(names, columns, strict=True)))
    if kind == "list":
        return dict(zip(names, values, strict=True)) if names else tuple(values)
    if record["levels"]:
        return pd.Categorical(values, record["levels"])
    if len(values) == 1 and not record["dim"]:
        return values[0]
    if names:
        return pd.Series(values, names)
    # As objects, since NumPy would turn a missing text into the text "nan".
    array = np.array(values, object if any(isinstance(each, str) for each in values) else None)
    return array.reshape(record["dim"] or len(values), order="F")


def from_r(answer: bytes) -> Any:
    return json.loads(answer, object_hook=_from_record)
