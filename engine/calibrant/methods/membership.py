"""Sums over sets of features, on the device."""

from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
import numpy as np

from calibrant.study.sets import FeatureSets

_RUN = 16
"""Members that are added up as they are gathered, so that few partial sums are ever stored."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Membership:
    """The testable sets, in the order of a result."""

    size: jax.Array
    runs: jax.Array
    """A column for each run of one set's members. A place past the last feature is padding."""
    of_run: jax.Array
    largest: int = field(metadata={"static": True})

    def sum(self, values: jax.Array) -> jax.Array:
        """From a row per feature to a row per set."""
        padded = jnp.concatenate([1.0 * values, jnp.zeros((1, *values.shape[1:]))])
        partial = sum(padded.at[places].get(mode="promise_in_bounds") for places in self.runs)
        return jax.ops.segment_sum(partial, self.of_run, len(self.size), indices_are_sorted=True)

    def mean(self, values: jax.Array) -> jax.Array:
        return (self.sum(values).T / self.size).T


def membership_of(sets: FeatureSets) -> Membership:
    counts = -(-sets.sizes // _RUN)
    padding = _RUN * counts - sets.sizes
    ends = np.repeat(sets.members.indptr[1:], padding)
    runs = np.insert(sets.members.indices, ends, sets.members.shape[1]).reshape(-1, _RUN)
    arrays = sets.sizes, np.ascontiguousarray(runs.T), np.repeat(np.arange(len(counts)), counts)
    size, places, of_run = jax.device_put(arrays)
    return Membership(size, places, of_run, int(sets.sizes.max()))
