"""Tests of the shares of cell types, on their counts in each sample."""

from dataclasses import replace

import jax
import jax.numpy as jnp

from calibrant.errors import unknown
from calibrant.methods.batched import DeviceMethod, Model
from calibrant.methods.protocol import Result
from calibrant.methods.pseudobulk import pseudobulk
from calibrant.numerics.tails import NORMAL, log_p_of_t


def _logit(counts: jax.Array) -> jax.Array:
    counts += 0.5
    return jnp.log(counts / (counts.sum(axis=1, keepdims=True) - counts))


def _arcsine(counts: jax.Array) -> jax.Array:
    return jnp.arcsin(jnp.sqrt(counts / jnp.maximum(counts.sum(axis=1, keepdims=True), 1)))


_TRANSFORMS = {"logit": _logit, "asin": _arcsine}


def propeller(y: jax.Array, model: Model, key: jax.Array, transform: str = "logit") -> Result:
    if transform not in _TRANSFORMS:
        raise unknown("transform", transform, _TRANSFORMS)
    shares = _TRANSFORMS[transform](model.pooling.pool(y, counts=True))
    return pseudobulk(shares, replace(model, counts=False), key)


def pooled_chi_squared(y: jax.Array, model: Model, key: jax.Array) -> Result:
    """Each type against the rest, in a two by two table."""
    counts = jnp.stack([1 - model.x, model.x]) * model.compared @ y
    cells = counts.sum(axis=1, keepdims=True)
    usual, (before, after) = counts.sum(axis=0) / cells.sum(), counts / cells
    z = (after - before) / jnp.sqrt(usual * (1 - usual) * (1 / cells).sum())
    return Result(log_p_of_t(z, NORMAL), jnp.diff(_logit(counts), axis=0)[0])


METHODS = (
    DeviceMethod(
        "propeller",
        """A moderated t-test or F-test of each unit's transformed shares, after Phipson et al.
        2022; paired where units are in both groups.""",
        propeller,
        answers=("joint",),
        by_unit=True,
        also_in_r=True,
        needs="abundance",
    ),
    DeviceMethod(
        "pooled-chi2",
        "Flawed: Pearson's chi-squared test of each type, on the cells of all units together.",
        pooled_chi_squared,
        takes_formula=False,
        needs="abundance",
    ),
)
