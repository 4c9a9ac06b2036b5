"""A JAX method's array parameters, and its annotations: tables with a row per feature.

Both are arguments of the compiled program and not constants in it, so other values of the same
shape compile nothing.
"""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from calibrant.errors import InputError, some
from calibrant.methods.circular import require_independent, require_no_results
from calibrant.study import Study


def _numbers(values: Any, name: str) -> NDArray[Any]:
    """A copy in the device's types. What is hashed is then what is run, and cannot change."""
    if isinstance(values, pd.Series) and pd.api.types.is_numeric_dtype(values):
        values = values.to_numpy(float, na_value=np.nan) if values.hasnans else values.to_numpy()
    given = np.asarray(values)
    if given.dtype.kind not in "biuf":
        raise InputError(
            f"'{name}' must hold numbers or booleans, such as the codes of its categories, and "
            f"holds {some(map(repr, given.ravel()[:3].tolist()))}."
        )
    with np.errstate(over="ignore"):
        held = given.astype(jax.dtypes.canonicalize_dtype(given.dtype))
    lost = np.isinf(held) & ~np.isinf(given) if given.dtype.kind == "f" else held != given
    if lost.any():
        raise InputError(f"'{name}' holds {given[lost][0]}, too large for 32 bits. Rescale it.")
    return held


@dataclass(frozen=True, eq=False)
class Arrays:
    """A parameter that is an array, or any pytree of arrays."""

    values: Any

    def on(self, study: Study) -> Any:
        """What the function is given."""
        require_no_results(
            "An array that is bound to the method", jax.tree.leaves(self.values), study
        )
        return self.values

    def _labels(self) -> list[str]:
        return [str(jax.tree.structure(self.values))]

    @cached_property
    def sha256(self) -> str:
        digest = hashlib.sha256("\0".join(self._labels()).encode())
        for array in jax.tree.leaves(self.values):
            digest.update(f"{array.dtype} {array.shape}".encode() + array.tobytes())
        return digest.hexdigest()

    def __repr__(self) -> str:
        """As it stands in the method's name."""
        return f"<{type(self).__name__.lower()} {self.sha256[:8]}>"


@dataclass(frozen=True, eq=False, repr=False)
class Annotation(Arrays):
    """A vector, or a dict of them, with a value for each of `ids`."""

    name: str
    ids: pd.Index

    def _labels(self) -> list[str]:
        return [*super()._labels(), *self.ids]

    def on(self, study: Study) -> Any:
        """In the order of the study's varying features. Other rows are ignored."""
        features = study.data.index[study.varying]
        rows = np.flatnonzero(self.ids.isin(features))
        ids = self.ids[rows]
        if ids.has_duplicates:
            raise InputError(
                f"'{self.name}' lists {some(ids[ids.duplicated()].unique())} more than once. "
                "Give one row per feature."
            )
        if not len(ids):
            raise InputError(
                f"'{self.name}' has none of the data's features. Index it by their ids, such as "
                f"'{features[0]}'. Its index holds: {some(self.ids, 3) or 'nothing'}."
            )
        if len(absent := features[~features.isin(ids)]):
            raise InputError(
                f"'{self.name}' has no row for {some(absent)}. Give one for every feature: "
                "`.reindex(data.index)` adds them as NaN."
            )
        order = rows[ids.get_indexer(features)]
        aligned = jax.tree.map(lambda column: column[order], self.values)
        named = aligned if isinstance(aligned, dict) else {self.name: aligned}
        require_independent({f"The annotation '{name}'": named[name] for name in named}, study)
        return aligned


def _annotation(name: str, table: pd.Series | pd.DataFrame) -> Annotation:
    ids = pd.Index([str(each) for each in table.index], dtype=str)
    if isinstance(table, pd.Series):
        return Annotation(_numbers(table, name), name, ids)
    columns = {str(label): _numbers(each, f"{name}[{label}]") for label, each in table.items()}
    if len(columns) < table.shape[1]:
        raise InputError(f"'{name}' has two columns of one name. Rename or drop one.")
    return Annotation(columns, name, ids)


def parameter(name: str, value: Any) -> Any:
    """What `bind` keeps: an `Annotation`, `Arrays`, or any other value as it is."""
    if isinstance(value, pd.Series | pd.DataFrame):
        return _annotation(name, value)
    leaves = jax.tree.leaves(value)
    if any(isinstance(leaf, pd.Series | pd.DataFrame) for leaf in leaves):
        raise InputError(
            f"'{name}' holds a table inside it, which would not be matched to the features. "
            "Bind each Series or DataFrame as a parameter of its own."
        )
    if any(isinstance(leaf, np.ndarray | jax.Array) for leaf in leaves):
        return Arrays(jax.tree.map(lambda leaf: _numbers(leaf, name), value))
    return value
