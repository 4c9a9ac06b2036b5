"""Draws in which the truth is on the boundary of a decision rule's null.

They are the study's usual nulls, with exact effects planted in the features that the rule names.
"""

from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np

from calibrant.evidence.rule import Rule
from calibrant.methods.wald import half_width
from calibrant.nulls import signal
from calibrant.nulls.replace import LABELS_KEPT, RELABELLED, Replacement
from calibrant.nulls.score import places_of, real_logs
from calibrant.numerics.types import Floats
from calibrant.study import Study

BOUNDARY, PROBE, OPPOSITE = (cast(signal.Name, name) for name in ("boundary", "probe", "opposite"))
"""What is planted for an effect, beside `strong`. `Boundary.mean_effect` gives the sizes."""
OTHER_PATTERNS = tuple(cast(signal.Name, name) for name in ("mirrored", "rising", "falling"))
"""Strong signals for an association, since nothing says which way its statistic points."""


class _Noise(NamedTuple):
    """The errors of the named features' estimates, which are correlated as their residuals are."""

    margin: float
    """Half the width of an interval for their mean effect, on the rule's scale."""
    apart: float
    """The variance that noise alone gives to the estimates about their mean."""


class Boundary(Replacement):
    """An effect's null has its boundary planted. The others' is the complete null."""

    claims = ("rule",)

    def __init__(self, study: Study, rule: Rule, level: float) -> None:
        # A rule's effect is in the matrix's own units, which a floor or a ceiling would bend.
        linear = replace(study, kind="continuous") if study.kind == "proportions" else study
        super().__init__(linear, floors=False)
        self.study, self.level = study, level
        self.rule, self.places = rule, places_of(study, rule.features)
        self.unit = 1.0 if self.scale == "shifts" else float(np.log(2))
        """One unit of the rule's effect, in those of `Effects`."""
        if rule.estimand == "auc" and not self.units.continuous:
            self.names = (RELABELLED,)
        if rule.estimand == "effect":
            # The first null serves the controls, whose effects thinned reads may not hold.
            self.names = tuple(sorted(self.names, key=lambda name: name != LABELS_KEPT))
            # The features have their real level on the boundary, even if one group lacks them.
            features = self.posterior.features._replace(matched=self._make_signal(BOUNDARY))
            self.posterior = self.posterior._replace(features=features)

    @cached_property
    def _noise(self) -> _Noise:
        logs, contrast = real_logs(self.study, self.places)
        loadings = np.asarray(contrast.weight[:, None] * contrast.residuals(logs), np.float64)
        loadings[:, ~loadings.any(axis=0)] = 1
        loadings *= self.error[self.places] / np.linalg.norm(loadings, axis=0)
        shared = loadings.mean(axis=1, keepdims=True)
        error = max(np.linalg.norm(shared) / self.unit, contrast.error(logs.mean(axis=1)))
        apart = np.sum((loadings - shared) ** 2) / len(self.places)
        return _Noise(float(half_width(error, contrast.df, self.level)), float(apart))

    def operating(self, found: bool) -> signal.Name:
        return BOUNDARY if self.rule.estimand == "effect" else "none"

    def mean_effect(self, name: signal.Name) -> float:
        """What is planted in the named features, on the rule's scale."""
        rule = self.rule
        sign, clear = rule.sign, 4 * self._noise.margin
        # The probe has the size at which the rule decides, or the least that shows a scale.
        size = max(abs(rule.boundary), abs(rule.threshold), 2 * self._noise.margin)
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
