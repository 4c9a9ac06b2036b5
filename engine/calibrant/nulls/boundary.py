"""Draws in which the truth is on the boundary of a decision rule's null.

They are the study's usual nulls, unless the rule names features. Many features average out what is
wrong with any one's draws; a rule about a few has no such help. So both nulls then subtract a draw
of the effect. The named features' fresh estimates are correlated as their residuals are, and vary
no more than a sound interval on those same residuals allows.
"""

from copy import copy
from dataclasses import replace
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from calibrant.evidence.rule import Rule
from calibrant.methods.protocol import Draws
from calibrant.methods.sparse_draws import Thinned
from calibrant.nulls import signal
from calibrant.nulls.effects import Effects
from calibrant.nulls.replace import LABELS_KEPT, RELABELLED, Replacement
from calibrant.nulls.score import places_of, real_logs
from calibrant.numerics.types import Floats
from calibrant.study import Study

BOUNDARY, PROBE, OPPOSITE = (cast(signal.Name, name) for name in ("boundary", "probe", "opposite"))
"""What is planted for an effect, beside `strong`. `Boundary.mean_effect` gives the sizes."""
OTHER_PATTERNS = tuple(cast(signal.Name, name) for name in ("mirrored", "rising", "falling"))
"""Strong signals for an association, since nothing says which way its statistic points."""

_SAMPLED = 1024
_LEAST_NOISE = 0.5
"""Tied values can give an interval of no width, which must not silence the draws."""
_FEW_READS = 50
"""Per unit, in the lower group: too few to hold an effect along other labels."""


@jax.jit(static_argnums=3)
def _fresh(effects: Effects, u: jax.Array, span: jax.Array, counts: bool) -> jax.Array:
    return jax.vmap(lambda each: effects.draw(each, span, counts) - effects.estimate)(u)


class _Noise:
    """The errors of the named features' estimates, in the units of `Effects`."""

    def __init__(self, family: "Boundary", level: float) -> None:
        places, shape = family.places, family.error.shape
        self._terms = np.float32(family.span), family.study.kind == "counts"
        self._effects = jax.tree.map(
            lambda each: each[..., places] if each.shape[-1:] == shape else each, family.effects
        )
        logs, contrast = real_logs(family.study, places)
        loadings = np.asarray(contrast.weight[:, None] * contrast.residuals(logs), np.float64)
        loadings[:, ~loadings.any(axis=0)] = 1
        self._loadings, self._cap = loadings / np.linalg.norm(loadings, axis=0), 1.0

        sample = self.draw(np.random.default_rng(0), _SAMPLED)
        means = sample.mean(axis=1)
        estimate, _, high = np.asarray(contrast.interval(logs.mean(axis=1), level))
        sound = float(high - estimate) * family.unit
        self.margin = float(np.quantile(np.abs(means), 1 - level))
        """The error of the mean effect that is exceeded at the rate `level`."""
        self.widest = max(self.margin, sound)
        self.apart = float(np.mean((sample - means[:, None]) ** 2))
        """The variance that noise alone gives to the features' estimates about their mean."""
        self._cap = float(np.clip(sound / self.margin, _LEAST_NOISE, 1))

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        """Each feature keeps its own distribution; only the uniforms behind it are shared."""
        first, second = rng.normal(size=(2, count, len(self._loadings))) @ self._loadings
        angle = np.arctan2(second, first) / (2 * np.pi) % 1
        u = np.stack([np.exp(-(first**2 + second**2) / 2), angle], axis=1)
        u = np.clip(u, 2.0**-24, 1 - 2.0**-24).astype(np.float32)
        fresh: Floats = self._cap * np.asarray(_fresh(self._effects, u, *self._terms))
        return fresh


class Boundary(Replacement):
    """An effect's null has its boundary planted. The others' is the complete null."""

    claims = ("rule",)

    def __init__(self, study: Study, rule: Rule, level: float) -> None:
        # A rule's effect is in the matrix's own units, which a floor or a ceiling would bend.
        linear = replace(study, kind="continuous") if study.kind == "proportions" else study
        super().__init__(linear, floors=False)
        self.study = study
        self.rule, self.places = rule, places_of(study, rule.features)
        self.unit = 1.0 if self.scale == "shifts" else float(np.log(2))
        """One unit of the rule's effect, in those of `Effects`."""
        if rule.features:
            self._centre_on_plain_estimates()
        self._noise = _Noise(self, level) if rule.features else None
        if rule.estimand == "auc" and not self.units.continuous:
            self.names = (RELABELLED,)
        if rule.estimand == "effect" and study.kind == "counts" and self._scarce():
            self.names = tuple(sorted(self.names, key=lambda name: name != LABELS_KEPT))
        if self._noise:
            variances = np.array(self.effects.variances)
            variances[:, self.places] = 0
            quiet = jax.device_put(self.effects._replace(variances=variances))
            self.source = self.source._replace(effects=quiet)

    def _centre_on_plain_estimates(self) -> None:
        """What is subtracted from a named feature is centred on its unweighted estimate.

        An analysis sees its own distance from that centre as a bias, and most analyses of one
        feature do not weight the samples. Logs of few reads are biased, so those keep the fit's.
        """
        logs, contrast = real_logs(self.study, self.places)
        estimate = np.array(self.effects.estimate)
        deep = np.asarray(self.effects.counted)[self.places] < 0.5
        estimate[self.places[deep]] = np.asarray(contrast.estimate(logs))[deep] * self.unit
        self.effects = self.effects._replace(estimate=estimate)

    def _scarce(self) -> bool:
        """Whether replacing the real effect leaves the named features too few reads."""
        log_reads = self.effects.abundance - np.abs(self.effects.estimate) * self.span
        return bool(np.median(log_reads[self.places]) < np.log(_FEW_READS * len(self.units)))

    def operating(self, found: bool) -> signal.Name:
        return BOUNDARY if self.rule.estimand == "effect" else "none"

    def mean_effect(self, name: signal.Name) -> float:
        """What is planted in the named features, on the rule's scale."""
        assert self._noise
        rule = self.rule
        sign, clear = rule.sign, 4 * self._noise.widest / self.unit
        # The probe has the size at which the rule decides, or the least that shows a scale.
        size = max(abs(rule.boundary), abs(rule.threshold), 2 * self._noise.margin / self.unit)
        sizes = {
            BOUNDARY: rule.boundary,
            PROBE: size * float(np.sign(rule.boundary) or sign),
            "strong": sign * (max(sign * rule.threshold, sign * rule.boundary) + clear),
            OPPOSITE: -sign * (max(abs(rule.boundary), abs(rule.threshold)) + clear),
        }
        return sizes[name]

    def _differences(self) -> Floats:
        """The named features' real effects about their mean, less the share that is noise.

        With equal effects, a weighted mean or the best feature would pass for the plain mean.
        """
        assert self._noise
        real = np.asarray(self.effects.estimate)[self.places].astype(np.float64)
        return np.asarray(
            (real - real.mean()) * np.sqrt(max(1 - self._noise.apart / max(real.var(), 1e-30), 0))
        )

    def _make_signal(self, name: signal.Name) -> signal.Signal:
        if self.rule.estimand == "effect":
            exact = self.mean_effect(name) * self.unit + self._differences()
            return self._with(super()._make_signal("matched"), self.places, exact)
        real = np.asarray(self.effects.estimate)
        if name == "none":
            return super()._make_signal(name)
        # Nothing says which features the statistic reads, so the real pattern is doubled too.
        size = np.where(np.abs(real) > 2 * self.error, 2 * np.abs(real), 0)
        size[self.places] = np.maximum(size, 12 * self.error)[self.places]
        places, exact = np.flatnonzero(size), np.copysign(size, real)
        mirrored, rising, falling = OTHER_PATTERNS
        exact = {mirrored: -exact, rising: size, falling: -size}.get(name, exact)
        return self._with(super()._make_signal("strong"), places, exact[places])

    def _with(self, others: signal.Signal, places: Any, exact: Floats) -> signal.Signal:
        """`others`, but with exactly these effects at these places."""
        odds, sizes = np.array(others.odds), np.array(others.sizes)
        odds[:, places], sizes[:, places] = [exact <= 0, exact > 0], np.abs(exact)
        return signal.Signal(odds, sizes)

    def draw(
        self, null: str, planting: signal.Name, key: jax.Array, indices: NDArray[np.int32]
    ) -> tuple[Draws, jax.Array]:
        if not self._noise:
            return super().draw(null, planting, key, indices)
        each, words = [], np.asarray(jax.random.key_data(key))
        for index in indices:
            removed, one = np.array(self.effects.estimate), copy(self)
            removed[self.places] += self._noise.draw(np.random.default_rng([*words, index]), 1)[0]
            one.source = self.source._replace(
                effects=self.source.effects._replace(estimate=jax.device_put(removed))
            )
            each.append(one.subtracted(null, planting, key, index[None]))
        if not self.study.sparse:
            joined: tuple[Draws, jax.Array] = _join(each)
            return joined
        thinned = tuple(cast(tuple[Thinned], draws.y)[0] for draws, _ in each)
        draws, effects = _join([(draws._replace(y=None), effects) for draws, effects in each])
        return draws._replace(y=thinned), effects


@jax.jit
def _join(batches: Any) -> Any:
    return jax.tree.map(lambda *parts: jnp.concatenate(parts), *batches)
