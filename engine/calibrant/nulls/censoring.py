"""Relabelling lifetimes while each unit keeps its own follow-up.

Shuffling whole outcomes would also cut every tie between a feature and the censoring, as when late
entrants were measured with another kit. A test that mistakes short follow-up for survival would
then pass. So each unit gets both a lifetime and a limit of follow-up, and only the lifetimes are
shuffled (Heinze, Gnant and Schemper 2003).
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from calibrant.study.survival import Outcomes
from calibrant.study.units import Units


class Censoring(NamedTuple):
    """Per unit, as numbers of the study's times. One past the last stands for any later time."""

    lifetime: jax.Array
    limit: jax.Array
    scores: jax.Array

    def x(self, donor: jax.Array) -> jax.Array:
        """The units' labels, if each has the lifetime of its `donor`."""
        lifetime, limit = self.lifetime[donor], jnp.minimum(self.limit, len(self.scores) - 1)
        return self.scores[jnp.minimum(lifetime, limit), (lifetime <= limit).astype(int)]


def censoring_of(units: Units, outcomes: Outcomes) -> Censoring:
    """The time that was not seen is that of a random unit of the block that lasted longer.

    Going from the last unit to the first, that draws from Kaplan and Meier's estimate.
    """
    place, event = outcomes.behind(units.x)
    rng, lasted = np.random.default_rng(0), 2 * place - event
    times: NDArray[np.intp] = np.where(event == [[1], [0]], place, len(outcomes.times))
    for block in np.unique(units.block):
        members = np.flatnonzero(units.block == block)
        members = members[np.argsort(-lasted[members], kind="stable")]
        longer = np.searchsorted(-lasted[members], -lasted[members])
        for unit, count in zip(members[longer > 0], longer[longer > 0], strict=True):
            times[event[unit], unit] = times[event[unit], members[rng.integers(count)]]
    return Censoring(*jax.device_put((*times, outcomes.scores)))
