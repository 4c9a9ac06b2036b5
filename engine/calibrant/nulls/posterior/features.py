"""From the fit of a block of features to one draw from its posterior."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import jax
import numpy as np

from calibrant.nulls import signal
from calibrant.nulls.effects import Effects
from calibrant.nulls.posterior import patterns
from calibrant.nulls.posterior.adjustments import draw_adjustments
from calibrant.nulls.posterior.centre import Centre
from calibrant.nulls.posterior.detection import Detection
from calibrant.nulls.posterior.estimates import estimates_of
from calibrant.nulls.posterior.fit import Fit
from calibrant.nulls.posterior.layout import Layout
from calibrant.nulls.posterior.observed import Incomplete, Measured
from calibrant.nulls.posterior.variances import Squares, variances_of
from calibrant.numerics.types import Floats

_DEVIATIONS = 16


class SideErrors(NamedTuple):
    """The posterior of each side's mean error, for a replicate to draw from."""

    deviations: Floats
    """Draws of the feature's standard deviation."""
    unscaled: Floats
    """Each side's standard error, per unit of that deviation."""
    loadings: Floats


class Features(NamedTuple):
    """Every array ends in the features."""

    effects: Effects
    """Less the change that all features share."""
    trend: Floats
    """For each tested column, the part of that change which follows abundance."""
    matched: signal.Signal
    unchanged: Floats
    """1 if the feature has no effect in this draw from the posterior, and else 0."""
    latent: Floats
    systematic: Floats
    """The intercept, the depths and the adjustments."""
    errors: Floats
    """What is left of `latent` without that and the effect."""
    sides: SideErrors | None
    """If given, `errors` has a mean of zero on each side."""
    log_total: Floats
    """For counts, the log of the feature's reads, with those that dropouts lost."""
    log_ratios: Floats
    """Of each later class's variance to the first's."""
    detection: Detection | None


def _without_side_means(
    errors: Floats, loadings: Floats, fit: Fit, layout: Layout, rng: np.random.Generator
) -> tuple[Floats, SideErrors]:
    precision = (layout.sides**2).T @ (1 / fit.relative)
    for side, total in zip(layout.sides.T, precision, strict=True):
        errors = errors - np.outer(side, side @ (errors / fit.relative) / total)
    df, ones = len(errors) - len(precision), np.ones(errors.shape[1])
    squares = ((errors - fit.shared.factors @ loadings) ** 2 / fit.relative).sum(axis=0) / df
    spread = variances_of(Squares(squares, df * ones, 0 * ones, ones), fit.observed.abundance)
    scaled = np.sqrt(fit.shared.factor_variances)[:, None] * loadings
    return errors, SideErrors(np.sqrt(spread.draw(rng, _DEVIATIONS)), precision**-0.5, scaled)


def _matched(change: Floats, covariance: Floats, fit: Fit) -> tuple[signal.Signal, Floats]:
    terms = fit.posterior.df, fit.observed.abundance
    if len(change) > 1:
        return patterns.matched(change, covariance, *terms)
    return signal.matched(change[0], np.sqrt(covariance[:, 0, 0]), *terms)


def draw_features(
    fit: Fit, layout: Layout, centres: Sequence[Centre], rng: np.random.Generator
) -> Features:
    """One draw of the coefficients, and so of the errors.

    Where the design has arrangements enough, that one draw serves all replicates. Most features
    have no effect in it, so their errors are the real ones, whatever their distribution. Otherwise
    each replicate draws the sides' mean errors anew.
    """
    shared, place = fit.shared, layout.fixed.shape[1]
    tested, estimates = slice(place, place + len(centres)), estimates_of(fit)
    trend = np.array([each.trend(fit.observed.abundance) for each in centres])
    lean = np.array([each.lean for each in centres])
    usual = [[each.intercept] for each in centres] + trend + lean @ estimates.loadings
    kept = [[each.shift] for each in centres] + trend
    unsure = np.einsum("if,jf,fg->gij", lean, lean, estimates.loading_variances)
    matched, null = _matched(estimates.estimate - usual, estimates.own_covariance + unsure, fit)
    once = layout.many_arrangements
    unchanged = (rng.random(len(null)) < null) & once

    adjustments = draw_adjustments(fit, layout.places, rng)
    regression = fit.regression(np.column_stack([layout.fixed, layout.tested]))
    drawn = regression.coefficients(fit.target - adjustments) + regression.noise(rng)
    given_null = regression.given(drawn, tested, usual)
    drawn = np.where(unchanged, given_null, drawn)
    systematic = shared.offsets + adjustments + layout.fixed @ drawn[:place]
    mean = systematic + np.column_stack([layout.tested, shared.factors]) @ drawn[place:]
    latent = fit.observed.latent(rng, mean, fit.error_variance)
    # The factors' lean is error, not effect.
    effect = drawn[tested] - (usual - kept)
    errors: Floats = latent - systematic - layout.tested @ effect
    sides = None
    if not once:
        errors, sides = _without_side_means(errors, drawn[tested.stop :], fit, layout, rng)

    completed = fit
    if isinstance(fit.observed, Incomplete):  # it is from the completed values that it is taken
        estimates = estimates_of(completed := replace(fit, observed=Measured(latent)))
    by_class = layout.classes.T @ np.log(fit.relative) / layout.classes.sum(axis=0)[:, None].clip(1)
    found = Features(
        estimates.effects(completed, layout.grouped, kept),
        trend,
        matched,
        1.0 * unchanged,
        latent,
        systematic,
        errors,
        sides,
        fit.observed.log_total(fit.mean, fit.error_variance),
        by_class[1:] - by_class[0],
        fit.observed.gaps_like(fit.mean, fit.error_variance),
    )
    single: Features = jax.tree.map(lambda each: np.asarray(each, np.float32), found)
    return single
