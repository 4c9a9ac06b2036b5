"""The power of a decision rule, before its analysis is written.

Draws by thinning would give the real effect away, since a large one costs many reads. So the
units' scores are simulated afresh, and only the real residuals say how much they vary.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from scipy import stats

from calibrant.errors import InputError
from calibrant.evidence.rule import Rule
from calibrant.methods.spread import classes_of
from calibrant.nulls.score import places_of, real_logs
from calibrant.nulls.sound import auc_margin
from calibrant.numerics.types import Floats
from calibrant.referee.assessment import critique
from calibrant.referee.rule_words import units_of_effect, unplantable
from calibrant.study import Study
from calibrant.study.pools import pools_of

_STUDIES = 2000
_LEVEL, _WANTED = 0.05, 0.8
_FEWEST_READS = 10

Simulation = Callable[[float, float], Floats]
"""From a true value and a factor on the noise, to each simulated estimate and its interval."""


@dataclass(frozen=True)
class RulePower:
    """How often a sound analysis would meet a decision rule."""

    effect: float
    """The true value that was assumed, on the rule's scale."""
    reason: str
    """The figures in plain sentences, or why there are none."""
    power: float | None = None
    low: float | None = None
    """With `high`, a 95% interval. For an effect it allows for the noise being estimated."""
    high: float | None = None
    minimum_detectable: float | None = None
    """The true value at which the power reaches 80%. None if it never does."""


def _of_effect(study: Study, rule: Rule, rng: np.random.Generator) -> tuple[Simulation, Floats]:
    """The simulation, and the least and the most that the noise may be, as factors."""
    units = pools_of(study)
    logs, contrast = real_logs(study, places_of(study, rule.features))
    squares = np.asarray(contrast.residuals(logs.mean(axis=1))) ** 2
    room = 1 - np.asarray(contrast.matrix**2).sum(axis=1)
    x, compared = jax.device_put((units.x, units.compared))
    member = np.asarray(classes_of(x, compared, study.design.levels is not None))
    deviation = np.sqrt(member @ squares / np.maximum(member @ room, 1e-6)) @ member
    noise = deviation[:, None] * rng.normal(size=(len(units), _STUDIES))
    rows, df = np.asarray(contrast.interval(jax.device_put(noise), _LEVEL)).T, float(contrast.df)
    factors = np.sqrt(df / stats.chi2.isf([_LEVEL / 2, 1 - _LEVEL / 2], df))
    return lambda truth, factor: truth + factor * rows, factors


def _of_auc(study: Study, rng: np.random.Generator) -> tuple[Simulation, Floats]:
    """Held-out scores that are normal in both groups."""
    units = pools_of(study)
    first, second = map(int, np.bincount(units.x[units.compared].astype(int)))
    scores = [rng.normal(size=(_STUDIES, size)) for size in (second, first)]
    ends = float(auc_margin(first, second, _LEVEL)) * np.array([0, -1, 1])

    def simulate(truth: float, factor: float) -> Floats:
        shifted = scores[0] + 2**0.5 * stats.norm.ppf(min(truth, 1 - 1e-12))
        ranks = stats.rankdata(np.c_[shifted, scores[1]], axis=1)[:, :second]
        return np.asarray((ranks.mean(axis=1, keepdims=True) - (second + 1) / 2) / first + ends)

    return simulate, np.ones(2)


def _obstacle(study: Study, rule: Rule) -> str | None:
    if flaw := critique(study):
        return flaw.message
    if why := unplantable(study, rule):
        return why
    if rule.estimand == "association":
        return "An association has no scale on which to plant an effect, so it has no power figure."
    if rule.estimand == "effect" and study.kind == "counts":
        places = np.flatnonzero(study.varying)[places_of(study, rule.features)]
        table = study.sparse
        reads = (
            table.counts[:, places].sum(axis=0) if table else study.data.iloc[places].sum(axis=1)
        )
        if np.median(reads) < _FEWEST_READS * len(pools_of(study)):
            return f"The features have under {_FEWEST_READS} reads per unit: too few to simulate."
    return None


def planned_power(study: Study, rule: Rule, effect: float, seed: int, device: Any) -> RulePower:
    """How often a sound analysis would meet the rule, if its estimand were truly `effect`."""
    auc = rule.estimand == "auc"
    if not np.isfinite(effect) or (auc and not 0 < effect <= 1):
        wanted = "an AUC above 0 and at most 1" if auc else "a finite number"
        raise InputError(f"The true value to assume must be {wanted}, not {effect}.")
    if why := _obstacle(study, rule):
        return RulePower(effect, why)
    rng = np.random.default_rng(seed)
    with jax.default_device(device), jax.default_matmul_precision("highest"):
        simulate, factors = _of_auc(study, rng) if auc else _of_effect(study, rule, rng)

    def met(truth: float, factor: float = 1) -> int:
        return sum(rule.met(*row) for row in simulate(truth, factor).tolist())

    counts = [met(effect, factor) for factor in (1, *factors)]
    low = stats.binomtest(min(counts), _STUDIES).proportion_ci().low
    high = stats.binomtest(max(counts), _STUDIES).proportion_ci().high
    reach = float(np.abs(simulate(0.5 if auc else 0, 1)).max())
    start = rule.sign * max(rule.sign * rule.threshold, rule.sign * rule.boundary)
    near, far = (0.5, 1.0) if auc else (start - rule.sign * reach, start + rule.sign * 2 * reach)
    detectable = met(far) >= _WANTED * _STUDIES
    for _ in range(16):
        middle = (near + far) / 2
        near, far = (near, middle) if met(middle) >= _WANTED * _STUDIES else (middle, far)
    what = "held-out AUC" if auc else f"effect (the {units_of_effect(study)})"
    power = counts[0] / _STUDIES
    reason = (
        f"If the true {what} is {effect:g}, a sound analysis meets the rule in {power:.0%} of "
        f"studies like this one ({low:.0%} to {high:.0%}). "
        + (f"That is {_WANTED:.0%} at {far:.3g}." if detectable else f"It never is {_WANTED:.0%}.")
    )
    return RulePower(effect, reason, power, float(low), float(high), far if detectable else None)
