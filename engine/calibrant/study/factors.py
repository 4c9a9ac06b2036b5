"""Finding an unrecorded factor that leans on the tested variable.

A factor shows in the residuals, which give each feature's loading on it. If it also leans on the
tested variable, every feature's estimated effect holds a multiple of its loading. Most features
have no effect of their own, so a robust regression of the effects on the loadings finds that
multiple (Wang, Zhao, Hastie and Owen 2017).
"""

from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc, ndtri

from calibrant.study.covariates import Matrix, encode, independent
from calibrant.study.residuals import Features, Fit, UnitModel, evenly, least_squares
from calibrant.study.structure import filled

_MOST_FACTORS = 5
_FEWEST_FEATURES = 50
_FEWEST_SCORES = 200
_CLEAR = 4
"""A larger t is taken for an effect."""
_MAD = 1.4826
"""The standard deviation of a normal variable over its median absolute value."""


class Factor(NamedTuple):
    scores: Matrix
    """One per unit, with mean 0 and variance 1, rising with the tested variable."""
    correlation: float
    """With the tested variable, after the adjustments."""
    p: float
    """The chance that factors which are unrelated to the tested variable lean as far."""
    misfit: float
    """The spread of the effects that the factor leaves, in standard errors. Near 1 if most
    features have no other."""
    excess: float
    """What the lean adds to the variance of a plain t, beyond what chance does."""


def _components(residuals: Matrix, df: int) -> Matrix:
    """The principal components that rise above the Marchenko-Pastur edge of what is left."""
    units, features = residuals.shape
    tall = units > features
    values, vectors = np.linalg.eigh(residuals.T @ residuals if tall else residuals @ residuals.T)
    values, vectors, count = values[::-1], vectors[:, ::-1], 0
    while count < min(_MOST_FACTORS, df // 3):
        edge = values[count:].sum() / (df - count) * (1 + np.sqrt((df - count) / features)) ** 2
        if values[count] < 1.1 * edge:
            break
        count += 1
    kept = vectors[:, :count]
    return np.asarray(residuals @ kept / np.sqrt(values[:count]) if tall else kept)


def _robust_slopes(loadings: Matrix, effects: Matrix) -> tuple[Matrix, float]:
    """Huber's regression and then Tukey's, and the robust scale of what they leave."""
    weights = np.ones(len(effects))
    for step in range(30):
        weighted = loadings.T * weights
        slopes = np.linalg.lstsq(weighted @ loadings, weighted @ effects)[0]
        left = np.abs(effects - loadings @ slopes)
        scale = _MAD * float(np.median(left)) + 1e-12
        huber = scale / np.maximum(left, scale)
        weights = huber if step < 15 else np.maximum(1 - (left / (4.685 * scale)) ** 2, 0) ** 2
    return np.asarray(slopes, np.float64), scale


def _is_response(
    model: UnitModel, effects: Matrix, component: Matrix, loadings: Matrix, slope: float
) -> bool:
    """Whether a factor is the real effect itself, of which some units show more than others.

    It then moves a minority of the features. And it is absent from one group, or is all but the
    tested variable, or moves few features and just those that have an effect.
    """
    moved = 1 - 2 * np.mean(np.abs(loadings) < 1 / _MAD)  # half of the others lie in that range
    if moved > 0.4:
        return False
    units, size = model.units, np.hypot(1, slope)
    if model.study.design.levels:
        spread = [np.mean(component[units.compared & (units.x == x)] ** 2) for x in (0, 1)]
        if max(spread) > 8 * min(spread):
            return True
    strong = np.abs(effects) > 4
    unexplained = np.sum(strong & (np.abs(effects - slope * loadings) > 3 * size))
    alone = moved < 0.2 and unexplained < 0.1 * strong.sum()
    return bool(abs(slope) / size > (0.7 if alone else 0.85))


def _dismissed(model: UnitModel, components: Matrix) -> Matrix:
    """The share of each component that the columns under --ignore explain, beyond chance."""
    study, shares = model.study, np.zeros(components.shape[1])
    for name in study.design.ignore:
        columns = model.units.mean(encode(filled(study.sheet[name]).to_frame(), [name]))
        basis = np.linalg.qr(independent(np.column_stack([model.matrix, columns])))[0]
        if (df := len(basis) - basis.shape[1]) > 0:
            left = 1 - ((basis.T @ components) ** 2).sum(axis=0)
            shares = np.maximum(shares, 1 - left * model.df / df)
    return shares


def leaning_factor(model: UnitModel) -> Factor | None:
    """The one combination of the residual factors that leans on the tested variable.

    Adjusting for it gives the same effects as adjusting for them all.
    """
    if model.residuals.shape[1] < _FEWEST_FEATURES:
        return None
    components = _components(model.residuals, model.df)
    if not (count := components.shape[1]):
        return None
    basis, triangle = np.linalg.qr(model.matrix)
    tested = basis[:, -1] * np.sign(triangle[-1, -1])
    # On these scales the noise in a loading and in an effect has variance one.
    noise = least_squares(model.fit.residuals, np.column_stack([basis, components])).deviation
    usable = np.isfinite(noise)
    loadings = (model.fit.residuals.T @ components / noise[:, None])[usable]
    effects = (model.fit.estimate * abs(triangle[-1, -1]) / noise)[usable]
    slopes, scale = _robust_slopes(loadings, effects)
    strength = np.maximum(np.mean(loadings**2, axis=0) - 1, 0.25)
    slopes *= 1 + 1 / strength  # noise in the loadings flattens a slope
    total = 1 + strength.sum() / model.df
    responses = [
        _is_response(model, effects, *each)
        for each in zip(components.T, loadings.T, slopes, strict=True)
    ]
    strength *= ~np.array(responses) & (_dismissed(model, components) < 0.5)
    slopes *= strength > 0
    if not (slope := float(np.linalg.norm(slopes))):
        return None
    component = components @ slopes / slope
    if _is_response(model, effects, component, loadings @ slopes / slope, slope):
        return None
    # By chance each slope is a t variable over the root of the degrees of freedom. Strong factors
    # do more harm, so they weigh more, and the sum is matched to an F variable.
    df = model.df - count + 1
    statistic = df * (strength @ slopes**2) / strength.sum()
    p = fdtrc(strength.sum() ** 2 / (strength @ strength), df, statistic)
    scores, size = component + slope * tested, np.hypot(1, slope)
    excess = float(strength @ (slopes**2 - 1 / df) / total)
    return Factor(scores / scores.std(), slope / size, float(p), scale / size, excess)


def _with(model: UnitModel, factor: Factor, features: Features) -> Fit:
    matrix = np.column_stack([model.matrix[:, :-1], factor.scores, model.matrix[:, -1]])
    return least_squares(model.logs(features), matrix)


def exposure(model: UnitModel, factor: Factor, p: Matrix) -> float:
    """How much of the factor's lean is in a method's p-values: 1 for all, and 0 if it is fitted.

    `p` covers the varying features. A plain t is the sum of what the factor adds and the rest. The
    method's squared scores are regressed on the rest's square, and on what the factor adds to that.
    """
    plain, own = model.fit, ndtri(p[model.well_measured].clip(1e-30) / 2) ** 2
    with np.errstate(invalid="ignore", divide="ignore"):
        rest = plain.t * _with(model, factor, model.well_measured).estimate / plain.estimate
    quiet = np.maximum(np.abs(plain.t), np.abs(rest)) < _CLEAR
    quiet &= own < (2 * _CLEAR) ** 2
    if quiet.sum() < _FEWEST_SCORES:
        return 0
    columns = np.column_stack([np.ones(len(own)), rest**2, plain.t**2 - rest**2])
    _, of_rest, of_factor = np.linalg.lstsq(columns[quiet], own[quiet])[0]
    return float(of_factor / of_rest) if of_rest > 0.25 else 0


def carried(model: UnitModel, factor: Factor, features: Features) -> float:
    """The share of these features whose effect is mostly the factor's, and is lost with it."""
    features = evenly(features, model.most)
    before, after = (
        least_squares(model.logs(features), model.matrix),
        _with(model, factor, features),
    )
    halved = after.estimate * before.estimate < before.estimate**2 / 2
    return float(np.mean(halved & (before.p < 0.1) & (after.p > 0.1)))
