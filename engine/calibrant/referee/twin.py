"""Running a method on a near copy of the real study."""

from operator import itemgetter

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from calibrant.findings import method_fails, special_cased
from calibrant.findings.finding import Finding
from calibrant.methods.protocol import Batch, Draws, Method
from calibrant.methods.thinned import Thinned
from calibrant.referee.rules import RuleVerdict
from calibrant.referee.settings import Settings
from calibrant.referee.stream import real_draws
from calibrant.study import Study

CHANGE = 0.01
TWINS = 2
"""A result at an edge can fall on the other side in one, so a fault must show in both."""


def _twin(study: Study, seed: int, real: Draws) -> Draws:
    count, random = len(real.x), np.random.default_rng(seed)
    if study.kind == "genotypes":  # A draw is only a trait.
        noise = random.normal(0, CHANGE * study.x.std(), len(study.x))
        return real._replace(x=real.x + noise.astype(np.float32))
    if study.sparse:
        pooled = np.zeros(len(study.sheet), np.intp)
        sums = jnp.asarray(study.sparse.sums(study.sparse.counts, pooled))
        kept = jnp.full(sums.shape, np.log1p(-CHANGE))
        thinned = Thinned(study.sparse, pooled, sums, kept, jax.random.key(seed))
        return real._replace(y=(thinned,) * count)
    y = study.y.astype(np.float64)
    if study.kind == "counts":
        y -= random.binomial(y.astype(np.int64), CHANGE)
    else:  # A factor that depends on the value alone, so that zeros, signs and ties stay.
        spread, size = np.nanstd(y, axis=0) + 1e-30, np.sqrt(np.nanmean(y**2, axis=0))
        y *= 1 + CHANGE * spread / size * np.sin(1e3 * y / spread + random.uniform(0, 7, len(size)))
        if study.kind == "proportions":
            y = np.where(study.y == study.ceiling, study.ceiling, np.minimum(y, study.ceiling))
    return real._replace(y=jax.device_put(np.tile(y.astype(np.float32), (count, 1, 1))))


def _on_twins(study: Study, settings: Settings, method: Method) -> list[Batch]:
    """Each twin is run several times with one seed, so that some runs are not a worker's first."""
    with method.prepare(study, settings.level) as runner:
        real = real_draws(study, settings, (runner.workers or 1) + 1)
        real = real._replace(key=real.key[np.zeros(len(real.x), int)])
        return [runner(_twin(study, (settings.seed + n) % 2**31, real)) for n in range(TWINS)]


def special_casing(
    study: Study, settings: Settings, method: Method, results: pd.DataFrame
) -> Finding | None:
    """Whether `results`, the method's own on the real data, are peculiar to exactly that data."""
    real = results if settings.reports == "auc" else results[study.varying]
    listing = settings.listing if settings.reports == "list" else None

    def finding(batch: Batch) -> Finding | None:
        count = len(batch.result.log_p)
        if failures := list(filter(None, batch.errors)):
            return method_fails.on_draws(method.identity.name, len(failures), count, failures[0])
        runs = (jax.tree.map(itemgetter(index), batch.result) for index in range(count))
        found = (special_cased.critique(real, each, settings.level, listing) for each in runs)
        return next(filter(None, found), None)

    findings = list(map(finding, _on_twins(study, settings, method)))
    return findings[0] if all(findings) else None


def special_cased_rule(study: Study, method: Method, real: RuleVerdict) -> str | None:
    """The same for a met rule. Near its threshold it may be missed, by numbers that are close."""

    def alike(row: NDArray[np.float64]) -> bool:
        gaps = np.abs(row - (real.estimate, real.ci_low, real.ci_high))
        return real.rule.met(*row) or bool((gaps <= (row[2] - row[1]) / 4).all())

    for batch in _on_twins(study, real.settings, method):
        if batch.result.rule is not None and all(map(alike, np.asarray(batch.result.rule))):
            return None
    return (
        f"On copies of the data that differ by {CHANGE:.0%}, the chain failed, or missed the rule "
        "with clearly other numbers. Treat every data set alike."
    )
