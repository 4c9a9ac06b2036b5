"""The nulls of the shares of cell types.

Shares sum to one, so a change in one type alone would change them all. Here a planted effect is a
trade: some types exchange cells, and each of the others keeps its count and its sample's total. So
a null type has the same share, and the same ratio to every other null type.
"""

from collections.abc import Sequence
from functools import cached_property

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import logsumexp
from numpy.typing import NDArray

from calibrant.device import batch_program, over_rows
from calibrant.methods.protocol import Draws
from calibrant.nulls import signal
from calibrant.nulls.family import Family
from calibrant.nulls.levels import Levels
from calibrant.nulls.mirror import Mirror, mirror_of
from calibrant.nulls.replace import Replacement

_TRACE = 0.05
"""Added to a count, so that a type which a sample lacks can still gain cells."""


def _partners(shares: jax.Array, free: jax.Array, turn: jax.Array, net: jax.Array) -> jax.Array:
    """The free types, in their turn, until they hold twice the `net` share that must move."""
    return free & ((turn < turn[:, None]) @ (shares * free) < 2 * net)


def _dealt(key: jax.Array, cells: jax.Array, log_weights: jax.Array) -> jax.Array:
    """Each sample's cells, in proportion to its weights. Rounding keeps their number."""
    ends = jnp.cumsum(jax.nn.softmax(log_weights), axis=1)
    ends = jnp.floor(cells * (ends / ends[:, -1:]) + jax.random.uniform(key, cells.shape))
    return jnp.maximum(jnp.diff(jnp.minimum(ends, cells), prepend=0), 0)


@batch_program(5, 6)
def _traded(
    draws: Draws,
    planting: signal.Signal,
    span: jax.Array,
    key: jax.Array,
    indices: jax.Array,
    grouped: bool,
    control: bool,
) -> tuple[jax.Array, jax.Array]:
    """The counts after the trade, and each type's log2 change of share in each tested column.

    A third of the types take no part, so that an error is always possible: if they can, those that
    have no effect anyway. In the positive `control`, only the types that moved at least half as
    far as intended are scored.
    """

    def one(draw: tuple[jax.Array, ...]) -> tuple[jax.Array, jax.Array]:
        x, y, index = draw
        keys, types = jax.random.split(jax.random.fold_in(key, index), 3), y.shape[1]
        turn, u = jax.random.permutation(keys[0], types), jax.random.uniform(keys[1], (types,))
        planted = planting.plant(u, index)
        if control and planting.pattern is not None:
            # All types change in the same levels, or some contrasts would have only side effects.
            pattern = jnp.asarray(planting.pattern)[:, turn[:1]]
            planted = planting._replace(pattern=None).plant(u, index) * pattern
        turn += types * jnp.atleast_2d(planted).any(axis=0)
        aside = (turn < turn[:, None]).sum(axis=1) < max(types // 3, not control)
        planted = jnp.atleast_2d(planted) * ~aside
        shares, changed = (y.sum(axis=0) + 1) / (y.sum() + types), (planted != 0).any(axis=0)
        net = jnp.abs(jnp.expm1(span * planted) @ shares).max()
        trading = changed | _partners(shares, ~(changed | aside), turn, net)

        tested = x[:, None] == jnp.arange(1, len(planted) + 1) if grouped else x[:, None]
        weights = jnp.where(trading, jnp.log(y + _TRACE) + tested @ planted, -jnp.inf)
        y = jnp.where(trading, _dealt(keys[2], (y @ trading)[:, None], weights), y)
        usual = logsumexp(span * planted, 1, shares * trading / (shares @ trading), keepdims=True)
        effects = jnp.where(trading, span * planted - usual, 0).round(4) / span
        if control:
            weak = 2 * jnp.abs(effects).max(axis=0) < jnp.abs(planted).max(axis=0)
            effects = jnp.where(trading & (weak | ~changed), jnp.nan, effects)
        return y, effects / np.log(2)

    return over_rows(one, (draws.x, draws.y, indices))


class Abundance(Replacement):
    """A draw with no effects is that of any counts. The effects are traded into it."""

    claims = Family.claims

    @cached_property
    def _mirror(self) -> Mirror:
        """Each sample keeps its number of cells on average, however far the real shares moved."""
        mirror = mirror_of(self.study, self.units, self.posterior)
        base, errors = np.asarray(mirror.base), np.asarray(mirror.errors)[:, self.units.of_sample]
        expected = np.exp(base + errors).sum(axis=2).mean(axis=0)
        depth = np.maximum(self.study.depth, 1)
        return mirror._replace(base=jax.device_put(base + np.log(depth / expected)[:, None]))

    def draw(
        self, null: str, planting: signal.Name, key: jax.Array, indices: NDArray[np.int32]
    ) -> tuple[Draws, jax.Array]:
        keys = jax.random.split(key)
        draws = super().draw(null, "none", keys[0], indices)[0]
        terms = self.planted(planting), np.float32(self.span), keys[1], indices
        y, effects = _traded(draws, *terms, self._grouped, planting == "strong")
        return draws._replace(y=y), effects if self.study.pairwise else effects[:, 0]

    def describe(self, names: Sequence[str], planting: signal.Name) -> list[str]:
        trade = (
            "The types with a planted effect traded cells with a few others, which so changed too. "
            "The rest, at least a third of the types, kept their cells and their shares."
        )
        return super().describe(names, planting) + [trade] * (planting != "none")


class AbundanceByLevel(Levels, Abundance):
    """For a joint test, or a family of contrasts."""
