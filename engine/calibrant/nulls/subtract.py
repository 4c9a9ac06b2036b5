"""The null that shuffles the labels: a posterior draw of the effect is taken from the real values.

Real outliers, skew and correlation then fall along the tested direction. On counts the change is a
binomial thinning, so a null feature has a subset of its real reads.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from calibrant.device import batch_program, over_rows
from calibrant.methods.protocol import Draws
from calibrant.nulls import signal
from calibrant.nulls.censoring import Censoring
from calibrant.nulls.effects import Effects, moved
from calibrant.nulls.relabel import Blocks, own_key, shuffle
from calibrant.nulls.scales import Drawn, Output, Scale, by_sample
from calibrant.numerics.samplers import open_uniform, rescale

_MOST_REGAINED = 3
"""In natural logs."""


class Source(NamedTuple):
    y: jax.Array
    """Counts, or latent values with no gaps."""
    unit_x: jax.Array
    unit_tested: jax.Array
    of_sample: jax.Array
    blocks: Blocks
    effects: Effects
    stratum: jax.Array | None = None
    """Its number, if the units are those of a larger study."""
    censoring: Censoring | None = None

    def relabelled(self, donor: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Each sample's label and tested columns, if each unit takes those of its `donor`."""
        if self.censoring:
            x = self.censoring.x(donor)[self.of_sample]
            return x, x[:, None]
        return self.unit_x[donor[self.of_sample]], self.unit_tested[donor[self.of_sample]]


def _most_gained(
    x: jax.Array, real: jax.Array, planted: jax.Array, removed: jax.Array
) -> jax.Array:
    """The largest change in any sample, if `x` and `real` are both 0 or 1."""
    seen = [((x == new) & (real == old)).any() for new in (0, 1) for old in (0, 1)]
    corners = [jnp.zeros_like(planted), -removed, planted, planted - removed]
    most = jnp.full_like(planted, -jnp.inf)
    for present, corner in zip(seen, corners, strict=True):
        most = jnp.where(present, jnp.maximum(most, corner), most)
    return most


def _range(effects: jax.Array) -> jax.Array:
    """The largest difference between two levels."""
    effects = jnp.atleast_2d(effects)
    return effects.max(axis=0, initial=0) - effects.min(axis=0, initial=0)


@batch_program(6, 7, 8)
def draw_subtracted(
    source: Source,
    output: Output,
    planting: signal.Planting,
    span: jax.Array,
    key: jax.Array,
    indices: jax.Array,
    scale: Scale,
    two_groups: bool,
    deferred: bool = False,
) -> Drawn:
    """If thinning is `deferred`, a draw holds the log of the share to keep, and not the counts."""
    y, real = source.y, source.unit_tested[source.of_sample]

    def one(index: jax.Array) -> Drawn:
        shared = jax.random.fold_in(key, index)
        keys = jax.random.split(own_key(shared, source.stratum), 4)
        u = open_uniform(keys[0], (1 + source.effects.uniforms, y.shape[1]))
        x, tested = source.relabelled(shuffle(jax.random.split(shared, 4)[1], source.blocks))
        planted = planting.plant(u[0], index)
        removed = source.effects.draw(u[1:], span, scale == "counts")
        change = moved(tested, planted) - moved(real, removed)
        truth = output.truth(y + change, tested, planted, span, scale)
        if scale != "counts":
            drawn = output.draw(keys[2], y + change, scale)
            return Drawn(Draws(x, drawn, keys[3]), truth, output.possible(drawn, scale))
        # Reads can only be taken away, so the sample that would gain most keeps all of its own.
        most = _most_gained(tested, real, planted, removed) if two_groups else change.max(axis=0)
        log_kept = jnp.minimum(change - most, 0)
        if deferred:
            return Drawn(Draws(x, log_kept, keys[3]), truth, jnp.isfinite(log_kept).all())
        # Moving a real effect to other samples must not cost its reads twice.
        regained = jnp.minimum(_range(planted), _range(removed)) * jnp.ptp(real)
        drawn = by_sample(rescale, keys[2], y, log_kept + jnp.minimum(regained, _MOST_REGAINED))
        return Drawn(Draws(x, drawn, keys[3]), truth, output.possible(drawn, scale))

    return over_rows(one, indices)
