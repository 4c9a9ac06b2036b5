"""Draws from a generative model, with effects of one size planted in its measurable features."""

from collections.abc import Sequence
from typing import cast

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from calibrant.device import batch_program, over_rows
from calibrant.methods import built_in
from calibrant.methods.protocol import Draws
from calibrant.nulls import signal
from calibrant.nulls.family import Family
from calibrant.nulls.levels import of_hypotheses, steps
from calibrant.nulls.survival import HAZARD_WORDS, slope_for
from calibrant.nulls.threshold import beyond, half_on
from calibrant.numerics.types import Floats
from calibrant.simulate.model import Generative, as_argument, generate
from calibrant.simulate.plan import Layout
from calibrant.simulate.simulation import Simulation

_STRONG = 4.0


@batch_program()
def draw_simulated(
    model: Generative,
    layout: Layout,
    odds: jax.Array,
    sizes: jax.Array,
    key: jax.Array,
    indices: jax.Array,
) -> tuple[Draws, jax.Array]:
    def one(index: jax.Array) -> tuple[Draws, jax.Array]:
        keys = jax.random.split(jax.random.fold_in(key, index), 3)
        u = jax.random.uniform(keys[0], odds.shape)
        planted = sizes * jnp.where(u < odds / 2, -1, u < odds)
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
        if not set(self.study.design.questions) - {"contrast"}:
            self.claims = (*Family.claims, "coverage")

    def _planted(self, effect: float) -> tuple[Floats, Floats]:
        """Each feature's chance of an effect, and that effect: for several levels, in rows."""
        design, simulation, size = self.study.design, self._simulation, cast(Floats | float, effect)
        if design.event:
            size = slope_for(effect, self.study) * simulation.noise
        plain = signal.either_way(self._changed * simulation.example.measured, size)
        odds, (sizes, _) = (half_on(plain, design.threshold) if design.threshold else plain)[:2]
        if (levels := self._layout.levels) > 2:
            sizes = sizes * steps(levels, len(sizes))
        return odds.sum(axis=0).astype(np.float32), sizes.astype(np.float32)

    def operating(self, found: bool) -> signal.Name:
        return "standard"

    def draw(
        self, null: str, planting: signal.Name, key: jax.Array, indices: NDArray[np.int32]
    ) -> tuple[Draws, jax.Array]:
        named = float(null.partition("=")[2])
        effect = {"none": 0, "strong": max(named, _STRONG)}.get(planting, named)
        design, planted = self.study.design, self._planted(effect)
        draws, truth = draw_simulated(self._model, self._layout, *planted, key, indices)
        if self._simulation.unlogged:
            draws = draws._replace(y=jnp.exp2(jnp.asarray(draws.y)))
        if self.study.pairwise:
            truth = of_hypotheses(truth, design.numbered_contrasts)
        return draws, beyond(truth, design.threshold) if design.threshold else truth

    def describe(self, names: Sequence[str], planting: signal.Name) -> list[str]:
        measured = self._simulation.example.measured
        which = "features" if measured.all() else "features with enough reads to measure"
        design = self.study.design
        asked = {
            "In each, one or more levels differ from the rest by the effect.": self.study.pairwise,
            "As many again lie on the threshold, and are null.": design.threshold,
            f"{HAZARD_WORDS} The times and events are the study's own.": design.event,
        }
        return [
            f"{self._simulation.origin}.",
            f"In each replicate, {100 * self._changed:.3g}% of the {measured.sum():,} {which} "
            "change on average, half of them upwards.",
            *filter(asked.get, asked),
        ]
