"""Simulated bulk studies. A layout says who was sampled, and an assay what was measured."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

FEATURES = 1200

Study = tuple[pd.DataFrame, pd.DataFrame, np.ndarray]


class Effects(NamedTuple):
    """The share of features that change, the typical log change, and the share that rise."""

    share: float = 0.1
    size: float = 1.0
    up: float = 0.5

    def draw(self, rng: np.random.Generator, features: int) -> np.ndarray:
        sign = np.where(rng.random(features) < self.up, 1, -1)
        size = self.size * rng.uniform(0.5, 1.5, features)
        return sign * size * (rng.random(features) < self.share)


class Layout(NamedTuple):
    samples: pd.DataFrame
    tested: np.ndarray
    nuisance: np.ndarray | None = None
    """Factors by samples. Each feature loads on each factor with a standard normal weight."""
    spread: np.ndarray | float = 1.0
    """Each sample's noise, relative to the assay's usual."""


Sampler = Callable[[np.random.Generator], Layout]


def sheet(treated: np.ndarray, **columns) -> pd.DataFrame:
    return pd.DataFrame({"condition": np.where(treated, "treated", "control"), **columns})


def names(prefix: str, numbers) -> list[str]:
    return [f"{prefix}{number:02d}" for number in numbers]


def assemble(values: np.ndarray, samples: pd.DataFrame, effect: np.ndarray) -> Study:
    samples = samples.set_axis(names("s", range(len(samples))))
    data = pd.DataFrame(values, names("f", range(len(values))), samples.index)
    return data, samples, effect != 0


# Layouts


def groups(rng, controls: int, cases: int, spread: float = 1.0) -> Layout:
    """Two groups, of which the cases are `spread` times as noisy."""
    x = np.repeat([0, 1], [controls, cases])
    return Layout(sheet(x), x, spread=spread**x)


def uneven_quality(rng, size: int) -> Layout:
    """Two groups in which some samples are much noisier than others."""
    x = np.repeat([0, 1], size)
    return Layout(sheet(x), x, spread=rng.lognormal(0, 0.45, 2 * size))


def matched(rng, pairs: int, sd: float = 0.5) -> Layout:
    x, subject = np.tile([0, 1], pairs), np.repeat(np.arange(pairs), 2)
    return Layout(sheet(x, subject=names("p", subject)), x, sd * np.eye(pairs)[:, subject])


def batches(rng, sizes: tuple[tuple[int, int], ...], sd: float) -> Layout:
    """`sizes` holds each batch's numbers of controls and cases."""
    x = np.concatenate([np.repeat([0, 1], size) for size in sizes])
    batch = np.repeat(np.arange(len(sizes)), np.sum(sizes, axis=1))
    return Layout(sheet(x, batch=names("b", batch)), x, sd * np.eye(len(sizes))[:, batch])


def repeated(rng, subjects: int, visits: int, sd: float) -> Layout:
    """Each group has `subjects` subjects, and each subject is sampled several times."""
    subject = np.repeat(np.arange(2 * subjects), visits)
    x = (subject >= subjects).astype(int)
    return Layout(sheet(x, subject=names("p", subject)), x, sd * np.eye(2 * subjects)[:, subject])


def hidden_factors(rng, size: int, sd: float, lean: float = 0.0) -> Layout:
    """Three unrecorded factors. The first is higher in the cases by `lean` of its own SD."""
    x = np.repeat([0, 1], size)
    factors = rng.normal(size=(3, 2 * size))
    factors[0] += lean * x
    return Layout(sheet(x), x, sd * factors)


def older_cases(rng, size: int, sd: float) -> Layout:
    x = np.repeat([0, 1], size)
    age = rng.normal(48 + 8 * x, 10)
    return Layout(sheet(x, age=age.round(1)), x, sd * (age[None] - 52) / 10)


def middle_aged_cases(rng, size: int, sd: float) -> Layout:
    """The controls span more ages than the cases, and features follow age along a curve."""
    x = np.repeat([0, 1], size)
    z = rng.uniform(-1.7, 1.7, 2 * size) * np.where(x, 0.55, 1.0)
    return Layout(sheet(x, age=(50 + 15 * z).round(1)), x, sd * np.array([z, z**2 - 1]))


def drifting_run(rng, size: int, sd: float) -> Layout:
    """The instrument drifts, and the cases tend to be run later."""
    x = np.repeat([0, 1], size)
    order = np.argsort(np.argsort(rng.normal(0.9 * x)))
    drift = (order - order.mean()) / order.std()
    return Layout(sheet(x, minutes=12.5 * order), x, sd * drift[None])


def many_covariates(rng, size: int) -> Layout:
    """Cases and controls differ somewhat in four recorded covariates that affect no feature."""
    x = np.repeat([0, 1], size)
    age, bmi, rin, hours = rng.normal(0.9 * x, 1, (4, 2 * size))
    columns = {"age": 50 + 9 * age, "bmi": 26 + 3 * bmi, "rin": 7 + rin / 2, "hours": 9 + 2 * hours}
    return Layout(sheet(x, **columns).round(2), x)


def exposure(rng, size: int, fan: float = 0.0) -> Layout:
    """A skewed dose that goes with age. Noise grows with the dose at the rate `fan`."""
    dose = rng.gamma(3, 1, size)
    z = (dose - 3) / np.sqrt(3)
    age = 0.4 * z + rng.normal(size=size)
    samples = pd.DataFrame({"dose": dose.round(3), "age": (50 + 9 * age).round(1)})
    return Layout(samples, z / 2, 0.1 * age[None], np.exp(fan * np.minimum(z, 2.5)))


# Assays


def shifts(rng, layout: Layout, effect: np.ndarray) -> np.ndarray:
    """The log change of each feature in each sample, before noise."""
    total = np.outer(effect, layout.tested)
    if layout.nuisance is not None:
        total += rng.normal(size=(len(effect), len(layout.nuisance))) @ layout.nuisance
    return total


def noise(rng, layout: Layout, sd: float, prior_df: float, tails: float | None = None):
    """Errors whose variance differs by feature. With `tails` they follow a t distribution."""
    shape = FEATURES, len(layout.tested)
    scale = sd * np.sqrt(prior_df / rng.chisquare(prior_df, (FEATURES, 1)))
    errors = rng.standard_t(tails, shape) if tails else rng.normal(size=shape)
    return scale * layout.spread * errors


def rna(rng, sampler: Sampler, effects: Effects, bcv: float = 0.25, scatter: float = 0.5) -> Study:
    """Negative binomial counts. Log dispersions lie about their trend with SD `scatter`."""
    layout, effect = sampler(rng), effects.draw(rng, FEATURES)
    base = rng.lognormal(4.5, 1.4, (FEATURES, 1))
    dispersion = (bcv**2 + 0.5 / (base + 5)) * rng.lognormal(0, scatter, base.shape)
    dispersion = dispersion * layout.spread**2
    depth = rng.lognormal(0, 0.25, len(layout.tested))
    mean = base * depth * np.exp(shifts(rng, layout, effect))
    counts = rng.poisson(rng.gamma(1 / dispersion, mean * dispersion))
    return assemble(counts, layout.samples, effect)


def arrays(rng, sampler: Sampler, effects: Effects, prior_df: float = 6) -> Study:
    layout, effect = sampler(rng), effects.draw(rng, FEATURES)
    base = rng.normal(8, 1.5, (FEATURES, 1))
    values = base + shifts(rng, layout, effect) + noise(rng, layout, 0.3, prior_df)
    return assemble(values, layout.samples, effect)


def methylation(rng, sampler: Sampler, effects: Effects, unstable: float = 1.0) -> Study:
    """Beta values. Only the share `unstable` of the sites follows the layout's spread."""
    layout, effect = sampler(rng), effects.draw(rng, FEATURES)
    base = rng.choice([-2.2, 0.0, 2.0], (FEATURES, 1)) + rng.normal(0, 0.5, (FEATURES, 1))
    spread = np.where(rng.random((FEATURES, 1)) < unstable, layout.spread, 1.0)
    errors = noise(rng, layout._replace(spread=spread), 0.25, 10)
    return assemble(expit(base + shifts(rng, layout, effect) + errors), layout.samples, effect)


def metabolites(rng, sampler: Sampler, effects: Effects, tails: float = 5) -> Study:
    """Peak areas with heavy tails on the log scale, from samples of unequal dilution."""
    layout, effect = sampler(rng), effects.draw(rng, FEATURES)
    base = rng.normal(11, 1.5, (FEATURES, 1)) + rng.normal(0, 0.2, len(layout.tested))
    errors = np.clip(noise(rng, layout, 0.3, 10, tails), -5, 5)
    return assemble(np.exp(base + shifts(rng, layout, effect) + errors), layout.samples, effect)


def proteins(rng, sampler: Sampler, effects: Effects, loading: float = 0.0) -> Study:
    """Log2 intensities, of which the low ones tend to be missing. `loading` shifts the cases."""
    layout, effect = sampler(rng), effects.draw(rng, FEATURES)
    base = rng.normal(24, 2, (FEATURES, 1))
    amount = rng.normal(loading * layout.tested, 0.15)
    errors = noise(rng, layout, 0.35, 8) * np.exp(-0.12 * (base - 24))
    values = base + amount + shifts(rng, layout, effect) + errors
    seen = rng.random(values.shape) < 0.96 * expit(1.3 * (values - 21))
    return assemble(np.where(seen, values, np.nan), layout.samples, effect)


def microbes(rng, sampler: Sampler, effects: Effects, deeper: float = 1.0) -> Study:
    """Reads of taxa whose absolute amounts change. Cases are read `deeper` times as deeply."""
    layout, effect = sampler(rng), effects.draw(rng, FEATURES)
    base = rng.lognormal(0, 1.5, (FEATURES, 1))
    shape = rng.uniform(0.4, 1.6, (FEATURES, 1))
    amount = rng.gamma(shape, base / shape * np.exp(shifts(rng, layout, effect)))
    depth = rng.lognormal(np.log(25_000), 0.35, len(layout.tested)) * deeper**layout.tested
    return assemble(rng.poisson(amount / amount.sum(axis=0) * depth), layout.samples, effect)
