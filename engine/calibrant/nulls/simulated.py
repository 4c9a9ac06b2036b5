"""Draws from a generative model, with effects of one size planted in its measurable features."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from calibrant.device import batch_program, over_rows
from calibrant.methods import built_in
from calibrant.methods.protocol import Draws
from calibrant.nulls import signal
from calibrant.nulls.family import Family
from calibrant.simulate.model import Generative, as_argument, generate
from calibrant.simulate.plan import Layout
from calibrant.simulate.simulation import Simulation

_STRONG = 4.0


@batch_program()
def draw_simulated(
    model: Generative,
    layout: Layout,
    odds: jax.Array,
    effect: jax.Array,
    key: jax.Array,
    indices: jax.Array,
) -> tuple[Draws, jax.Array]:
    def one(index: jax.Array) -> tuple[Draws, jax.Array]:
        keys = jax.random.split(jax.random.fold_in(key, index), 3)
        u = jax.random.uniform(keys[0], odds.shape)
        planted = effect * jnp.where(u < odds / 2, -1, u < odds)
        return Draws(layout.x, generate(model, layout, planted, keys[1]), keys[2]), planted

    return over_rows(one, indices)


def null_named(effect: float) -> str:
    """Each effect size is a null of its own, with its own draws. All share one compiled program."""
    return f"effect={float(effect)!r}"


class Simulated(Family):
    def __init__(self, simulation: Simulation, size: int, changed: float, effect: float) -> None:
        """`size` is the number of units per group, and `changed` the share of effects."""
        self.study, self._layout = simulation.of_size(size)
        self.names, self.reference = (null_named(effect),), built_in()["reference"]
        self._simulation, self._changed = simulation, changed
        self._model = as_argument(simulation.model)
        self._odds = (changed * simulation.example.measured).astype(np.float32)

    def operating(self, found: bool) -> signal.Name:
        return "standard"

    def draw(
        self, null: str, planting: signal.Name, key: jax.Array, indices: NDArray[np.int32]
    ) -> tuple[Draws, jax.Array]:
        named = float(null.partition("=")[2])
        effect = {"none": 0, "strong": max(named, _STRONG)}.get(planting, named)
        drawn: tuple[Draws, jax.Array] = draw_simulated(
            self._model, self._layout, self._odds, np.float32(effect), key, indices
        )
        if self._simulation.unlogged:
            return drawn[0]._replace(y=jnp.exp2(jnp.asarray(drawn[0].y))), drawn[1]
        return drawn

    def describe(self, names: Sequence[str], planting: signal.Name) -> list[str]:
        measured = self._simulation.example.measured
        which = "features" if measured.all() else "features with enough reads to measure"
        return [
            f"{self._simulation.origin}.",
            f"In each replicate, {100 * self._changed:.3g}% of the {measured.sum():,} {which} "
            "change on average, half of them upwards.",
        ]
