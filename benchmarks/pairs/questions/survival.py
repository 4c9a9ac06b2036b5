"""Survival: lifetimes from a proportional-hazards model, and tests of each feature against them."""

from functools import partial

import numpy as np
import pandas as pd
from scipy import optimize, stats

from benchmarks.pairs.pair import Pair

FEATURES, PATIENTS = 400, 100
SURVIVAL = {"test": "time", "event": "status"}


def cohort(rng, age=0.0, follow_up=0.0, step=0.0, counts=False):
    """A tenth of the features follow a risk that multiplies the hazard.

    `age` acts on the hazard and on all features. `follow_up` is how far a third of the features
    follow the date of enrolment, which is not recorded. Times are rounded up to `step`.
    """
    risk, years, enrolled = rng.normal(size=(3, PATIENTS))
    lifetime = 30 * (rng.exponential(size=PATIENTS) / np.exp(0.9 * risk + age * years)) ** (1 / 1.3)
    limit = 5 + 75 * stats.norm.sf(enrolled)
    time = np.minimum(lifetime, limit)
    changed = rng.random(FEATURES) < 0.1
    logs = rng.standard_t(8, (FEATURES, PATIENTS))
    logs += np.outer(changed * rng.choice([-1, 1], FEATURES) * rng.gamma(8, 0.15, FEATURES), risk)
    logs += np.outer(rng.normal(0, age, FEATURES), years)
    logs += np.outer((rng.random(FEATURES) < 1 / 3) * rng.normal(0, follow_up, FEATURES), enrolled)
    values = rng.normal(6, 1.5, (FEATURES, 1)) + 0.3 * rng.lognormal(0, 0.3, (FEATURES, 1)) * logs
    if counts:
        values = rng.poisson(np.exp(values) * rng.lognormal(0, 0.3, PATIENTS))
    names = [f"p{index}" for index in range(PATIENTS)]
    columns = {
        "time": np.ceil(time / step) * step if step else time,
        "status": (lifetime <= limit).astype(int),
        **({"age": 60 + 10 * years} if age else {}),
    }
    data = pd.DataFrame(values, [f"g{index}" for index in range(FEATURES)], names)
    return data, pd.DataFrame(columns, names), changed


def _logs(data):
    values = data.to_numpy(float)
    if data.dtypes.iloc[0].kind == "f":
        return values
    logs = np.log(values + 0.5)
    return logs - np.median(logs - logs.mean(axis=1, keepdims=True), axis=0)


def _risk_sets(samples):
    """Events by patients: each one's weight in Efron's risk set of that event."""
    time, died = samples["time"].to_numpy(), samples["status"].to_numpy() == 1
    tied = (time[died, None] == time) & died
    gone = (stats.rankdata(time[died], "ordinal") - stats.rankdata(time[died], "min"))[:, None]
    return (time >= time[died, None]) - tied * gone / tied.sum(axis=1, keepdims=True), died


def _score_test(values, samples, adjust):
    (weights, died), log_risk = _risk_sets(samples), np.zeros(len(samples))
    if adjust := adjust and "age" in samples:
        age = stats.zscore(samples["age"].to_numpy())

        def deviance(slope):
            return np.log(weights @ np.exp(slope * age)).sum() - slope * age[died].sum()

        log_risk = optimize.minimize_scalar(deviance).x * age
    chances = weights * np.exp(log_risk)
    chances /= chances.sum(axis=1, keepdims=True)
    curvature = np.diag(chances.sum(axis=0)) - chances.T @ chances
    if adjust:
        curvature -= np.outer(curvature @ age, curvature @ age) / (age @ curvature @ age)
    score = values @ (died - chances.sum(axis=0))
    return stats.chi2.sf(score**2 / np.sum(values @ curvature * values, axis=-1), 1)


def cox(data, samples, adjust=True):
    return pd.Series(_score_test(_logs(data), samples, adjust), data.index)


def best_cutpoint(data, samples):
    """As survminer does by default: any cut that leaves a tenth of the patients on each side."""
    ranks = stats.rankdata(_logs(data), axis=1) / len(samples)
    above = 1.0 * (ranks > np.arange(0.1, 0.901, 0.02)[:, None, None])
    return pd.Series(_score_test(above, samples, True).min(axis=0), data.index)


def median_split(data, samples):
    logs = _logs(data)
    above = 1.0 * (logs > np.median(logs, axis=1, keepdims=True))
    return pd.Series(_score_test(above, samples, True), data.index)


def dead_against_alive(data, samples):
    logs, died = _logs(data), samples["status"].to_numpy() == 1
    return pd.Series(stats.ttest_ind(logs[:, died], logs[:, ~died], axis=1).pvalue, data.index)


aged = partial(cohort, age=0.7, step=6)
enrolled = partial(cohort, follow_up=1.5)
counted = partial(cohort, counts=True)
BY_AGE = {**SURVIVAL, "adjust": "age"}

PAIRS = [
    Pair("Censored times: Cox", cohort, cox, SURVIVAL, "cox"),
    Pair("Censored times: best cut-point", cohort, best_cutpoint, SURVIVAL, "best-cutpoint"),
    Pair("Censored times: median split", cohort, median_split, SURVIVAL),
    Pair("Counts: Cox", counted, cox, SURVIVAL, "cox"),
    Pair("Counts: best cut-point", counted, best_cutpoint, SURVIVAL, "best-cutpoint"),
    Pair("Tied times, age acts on both: Cox", aged, cox, BY_AGE, "cox"),
    Pair("Tied times, age acts on both: Cox without age", aged, partial(cox, adjust=False), BY_AGE),
    Pair("Features follow enrolment: Cox", enrolled, cox, SURVIVAL, "cox"),
    Pair("Features follow enrolment: dead against alive", enrolled, dead_against_alive, SURVIVAL),
]
