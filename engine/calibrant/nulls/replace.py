"""The two nulls: the real effect is replaced, with the labels shuffled or kept.

Relabelling lets real outliers and correlation fall along the tested direction. Keeping the labels
preserves what is tied to them: depth, variances and continuous confounders. On counts the whole
change is one binomial thinning, so every draw is a subset of the real reads.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from calibrant.device import over_replicates
from calibrant.methods.protocol import Draws
from calibrant.methods.reference import layout_of
from calibrant.nulls import signal
from calibrant.nulls.effects import Effects, fit_effects, span_of
from calibrant.nulls.relabel import Blocks, blocks_of, shuffle
from calibrant.simulate.samplers import open_uniform, thin
from calibrant.study import Study
from calibrant.study.units import units_of

NULLS = RELABELLED, LABELS_KEPT = "relabelled", "labels-kept"


class _Source(NamedTuple):
    y: jax.Array
    unit_x: jax.Array
    of_sample: jax.Array
    blocks: Blocks
    effects: Effects


@partial(jax.jit, static_argnums=(5, 6))
def draw_batch(
    source: _Source,
    planting: signal.Signal,
    relabel: jax.Array,
    key: jax.Array,
    indices: jax.Array,
    counts: bool,
    grouped: bool,
) -> tuple[Draws, jax.Array]:
    y, effects = source.y, source.effects
    real = source.unit_x[source.of_sample]
    span, error = span_of(source.unit_x, grouped), effects.error
    odds, sizes, least, start, peers = map(jnp.asarray, planting)

    def one(index: jax.Array) -> tuple[Draws, jax.Array]:
        keys = jax.random.split(jax.random.fold_in(key, index), 4)
        u = open_uniform(keys[0], (5, y.shape[1]))
        x = source.unit_x[shuffle(keys[1], source.blocks)][source.of_sample]
        x = jnp.where(relabel, x, real)
        peer = start + jnp.minimum((u[3] * peers).astype(jnp.int32), peers - 1)
        sign = jnp.where(u[4] < odds[0, peer], -1, u[4] > 1 - odds[1, peer])
        size = jnp.where(sign < 0, sizes[0, peer], sizes[1, peer]) * error
        planted = sign * jnp.maximum(size, least / span)
        removed = effects.draw(u, span, counts)
        change = x[:, None] * planted - real[:, None] * removed
        if not counts:
            return Draws(x, y + change, keys[3]), planted
        # Reads can only be taken away, so the sample that would gain most keeps all of its own.
        if grouped:
            seen = [((x == new) & (real == old)).any() for new in (0, 1) for old in (0, 1)]
            corners = [jnp.zeros_like(planted), -removed, planted, planted - removed]
            most = jnp.full_like(planted, -jnp.inf)
            for present, corner in zip(seen, corners, strict=True):
                most = jnp.where(present, jnp.maximum(most, corner), most)
        else:
            most = change.max(axis=0)
        return Draws(x, thin(keys[2], y, jnp.minimum(change - most, 0)), keys[3]), planted

    return over_replicates(one, indices)


class Nulls:
    """Both nulls of one study, on one fit."""

    def __init__(self, study: Study) -> None:
        units = units_of(study)
        self.study, self.units = study, units
        self._form = study.kind == "counts", study.design.levels is not None
        y = jax.device_put(study.y)
        effects = fit_effects(y, study.x, layout_of(units), *self._form)
        self.effects: Effects = jax.device_get(effects)
        self.error = np.asarray(jax.jit(lambda effects: effects.error)(effects), dtype=np.float64)
        unit_x, of_sample = jax.device_put((units.x, units.of_sample))
        self.source = _Source(y, unit_x, of_sample, blocks_of(units), effects)
        self._signals: dict[signal.Name, signal.Signal] = {}

    @property
    def names(self) -> tuple[str, ...]:
        """Shuffled labels would lose their tie to a continuous confounder, so it rules them out."""
        return (LABELS_KEPT,) if self.units.continuous else NULLS

    def planted(self, name: signal.Name) -> signal.Signal:
        if name not in self._signals:
            self._signals[name] = jax.device_put(self._make_signal(name))
        return self._signals[name]

    def _make_signal(self, name: signal.Name) -> signal.Signal:
        effects, features = self.effects, len(self.error)
        if name == "matched":
            t = np.divide(effects.estimate, self.error, np.zeros(features), where=self.error > 0)
            return signal.matched(
                t, np.asarray(effects.spread.df), np.asarray(effects.abundance), self.error
            )
        if name == "strong":
            if self.study.kind != "counts":
                return signal.strong(np.ones(features, dtype=bool), least=2)
            # Thinning cannot make a strong effect out of a few reads. Fourfold passes a cut-off.
            reads = np.exp(effects.abundance - np.abs(effects.estimate * self._form[1]))
            return signal.strong(reads >= min(200, np.quantile(reads, 0.9)), least=np.log(4))
        return signal.standard(features) if name == "standard" else signal.none(features)

    def draw(
        self, null: str, planting: signal.Name, key: jax.Array, indices: np.ndarray
    ) -> tuple[Draws, jax.Array]:
        """The draws at `indices` and their true effects. Each depends on its key and index alone."""
        relabel = np.bool_(null == RELABELLED)
        return draw_batch(self.source, self.planted(planting), relabel, key, indices, *self._form)  # type: ignore[no-any-return]
