"""The table that a JAX method returns, as a dict of columns, to and from a `Result`."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp

from calibrant.methods.protocol import Result

Columns: TypeAlias = dict[str, jax.Array]

_FIELDS = {
    "log_pvalue": "log_p",
    "standard_error": "error",
    **{name: name for name in ("estimate", "df", "kept", "padj", "called", "ci_low", "ci_high")},
}
"""Each column's field in a `Result`."""


def columns_of(result: Result) -> Columns:
    fields = {name: getattr(result, field) for name, field in _FIELDS.items()}
    return {name: jnp.asarray(values) for name, values in fields.items() if values is not None}


def result_of(returned: Any, features: int) -> Result:
    """From p-values, a dict of columns or an AUC. Raises ValueError if it is none of them."""
    nothing = jnp.full(features, jnp.nan)
    if not isinstance(returned, Mapping) and jnp.ndim(returned) == 0:
        return Result(nothing, nothing, auc=jnp.asarray(returned, float))
    given = returned if isinstance(returned, Mapping) else {"pvalue": returned}
    columns = {name: jnp.asarray(column) for name, column in given.items()}
    shapes = {name: column.shape for name, column in columns.items()}
    if not columns.keys() & {"pvalue", "log_pvalue"} or set(shapes.values()) != {(features,)}:
        raise ValueError(f"it must return {features} p-values, and returned shapes {shapes}")
    if strange := columns.keys() - {"pvalue", *_FIELDS}:
        raise ValueError(f"it returned {sorted(strange)}, which the referee would not judge")
    if columns.keys() >= {"pvalue", "log_pvalue"}:
        raise ValueError("it returned both 'pvalue' and 'log_pvalue'. Return the one to be judged")
    if ("standard_error" in columns) != ("df" in columns):
        raise ValueError("it must return 'standard_error' and 'df' together, or neither")
    if (p := columns.pop("pvalue", None)) is not None:
        columns["log_pvalue"] = jnp.where(p < 0, jnp.inf, jnp.log(p))
    if "kept" in columns:
        columns["kept"] = columns["kept"] == 1
    result = Result(**{"estimate": nothing} | {_FIELDS[name]: columns[name] for name in columns})
    own_interval = result.ci_low is not None or result.ci_high is not None
    return result._replace(error=None, df=None) if own_interval else result
