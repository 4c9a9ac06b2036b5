"""Relabelling as the design allows: whole units move, and only within their block."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import lax
from scipy.special import gammaln

from calibrant.study.units import Units


class Blocks(NamedTuple):
    block: jax.Array
    place: jax.Array
    """Where each unit stands once the units are sorted by block."""


def blocks_of(units: Units) -> Blocks:
    place = np.argsort(np.argsort(units.block, kind="stable"))
    return Blocks(jax.device_put(units.block), jax.device_put(place))


def shuffle(key: jax.Array, blocks: Blocks) -> jax.Array:
    """A uniform permutation of the units within blocks: unit i takes the label of unit order[i]."""
    noise = jax.random.bits(key, (2, len(blocks.block)))
    order = lax.sort((blocks.block, *noise, jnp.arange(len(blocks.block))), num_keys=3)[-1]
    return jnp.asarray(order[blocks.place])


def log_labellings(units: Units) -> float:
    """The natural log of the number of distinct labellings."""
    table = pd.DataFrame({"block": units.block, "x": units.x})
    orders = gammaln(table["block"].value_counts() + 1).sum()
    return float(orders - gammaln(table.value_counts() + 1).sum())
