"""The classic faults with several levels, or a threshold. Each starts from a sound test."""

from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp

from calibrant.evidence.multiplicity import adjust, discoveries
from calibrant.methods.batched import DeviceMethod, Model
from calibrant.methods.limma import limma, voom
from calibrant.methods.protocol import Result
from calibrant.methods.questions import by_contrast, every_pair, widest


def _sound(y: jax.Array, model: Model, key: jax.Array) -> Result:
    return (voom if model.counts else limma)(y, model, key)


def smallest_p(y: jax.Array, model: Model, key: jax.Array) -> Result:
    each = every_pair(partial(_sound, y, key=key), model)
    return Result(jnp.nanmin(each.log_p, axis=0), widest(jnp.asarray(each.estimate)))


def separate_lists(y: jax.Array, model: Model, key: jax.Array) -> Result:
    each = by_contrast(partial(_sound, y, key=key), model, model.contrasts)
    each = each._replace(padj=jax.vmap(adjust)(jnp.exp(each.log_p)))
    result: Result = jax.tree.map(jnp.ravel, each)
    return result


def cut_on_estimate(y: jax.Array, model: Model, key: jax.Array) -> Result:
    result = _sound(y, replace(model, threshold=0.0), key)
    significant = discoveries(jnp.asarray(result.log_p), model.level, "bh")
    return result._replace(called=significant & (jnp.abs(result.estimate) > model.threshold))


METHODS = (
    DeviceMethod(
        "smallest-p",
        "Flawed: the smallest p-value of any pair of levels, by `limma`, or on counts `voom`.",
        smallest_p,
        takes_gaps=True,
        needs="joint",
    ),
    DeviceMethod(
        "separate-lists",
        """Flawed: `limma`, or on counts `voom`, with each contrast adjusted alone and the lists
        pooled.""",
        separate_lists,
        takes_gaps=True,
        needs="contrast",
    ),
    DeviceMethod(
        "test-then-cut",
        """Flawed: `limma`, or on counts `voom`, against zero. It lists the discoveries whose
        estimate is beyond the threshold.""",
        cut_on_estimate,
        takes_gaps=True,
        needs="threshold",
    ),
)
