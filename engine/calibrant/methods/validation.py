"""A JAX method's output is held to the rules of a script's table, on every draw."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np

from calibrant.methods.protocol import Batch, Draws, Result, Runner
from calibrant.methods.table import NO_PVALUE, ROUNDING

_FAULTS = {
    "auc": "The AUC is missing, or outside [0, 1].",
    "pvalue": "It returned p-values outside [0, 1].",
    "untested": NO_PVALUE,
    "padj": "It returned 'padj' outside [0, 1].",
    "called": "'called' must be true or false.",
    "hidden": "It calls features for which it gives no p-value.",
}


@jax.jit
def _validated(result: Result) -> tuple[Result, dict[str, jax.Array]]:
    """The results with no NaN as a discovery, and which replicates have each fault."""
    if result.auc is not None:
        return result, {"auc": ~jnp.logical_and(result.auc >= 0, result.auc <= 1)}
    untested = jnp.isnan(result.log_p)
    faults = {"pvalue": jnp.any(result.log_p > ROUNDING, 1), "untested": untested.all(1)}
    if (padj := result.padj) is not None:
        faults["padj"] = jnp.any((padj < 0) | (padj > 1 + ROUNDING), 1)
        result = result._replace(padj=jnp.where(untested, jnp.nan, padj))
    if (flags := result.called) is not None:
        called = flags == 1
        faults["called"] = ~jnp.all(called | (flags == 0) | jnp.isnan(flags), 1)
        faults["hidden"] = jnp.any(called & untested, 1)
        result = result._replace(called=called)
    return result, faults


@dataclass(frozen=True)
class Validated:
    """A replicate whose output cannot be a result has failed."""

    runner: Runner
    workers: None = None

    def __call__(self, draws: Draws, /) -> Batch:
        result, faults = _validated(self.runner(draws).result)
        errors: list[str | None] = [None] * len(draws.x)
        for name, found in jax.device_get(faults).items():
            for index in np.flatnonzero(found):
                errors[index] = errors[index] or _FAULTS[name]
        return Batch(result, tuple(errors))
