"""Pseudobulk: add up each unit's samples, and test the units."""

from dataclasses import replace

import jax
import jax.numpy as jnp

from calibrant.methods.batched import DeviceMethod, Model
from calibrant.methods.condense import unit_sums
from calibrant.methods.limma import limma, voom
from calibrant.methods.normalise import well_measured
from calibrant.methods.protocol import Result


def pseudobulk(y: jax.Array, model: Model, key: jax.Array) -> Result:
    """A unit that is in both groups gives one sum for each, and is fitted as a block."""
    units = model.pooling
    y = units.pool(y, model.counts, model.gaps)
    model = replace(model, x=model.x[units.first], basis=units.basis)
    return (
        voom(jnp.where(well_measured(y), y, 0), model, key)
        if model.counts
        else limma(y, model, key)
    )


METHODS = (
    DeviceMethod(
        "pseudobulk",
        """Sums per unit, then voom on the features with at least 5 reads per unit; paired where
        units are in both groups. Means and limma for other values.""",
        pseudobulk,
        answers=("joint", "threshold"),
        by_unit=True,
        condenser=unit_sums,
        takes_gaps=True,
    ),
)
