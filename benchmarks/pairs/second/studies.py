"""Simulated studies. Each returns the matrix, the sheet and which features truly change."""

import numpy as np
import pandas as pd
from scipy.special import expit

FEATURES = 1000


def pack(values, effect, **columns):
    names = [f"s{j}" for j in range(values.shape[1])]
    data = pd.DataFrame(values, [f"f{i}" for i in range(len(values))], names)
    sheet = {k: pd.Categorical(v) if v.dtype.kind == "U" else v for k, v in columns.items()}
    return data, pd.DataFrame(sheet, names), effect != 0


def split(controls, treated):
    return np.repeat([0, 1], [controls, treated])


def groups(x):
    return np.array(["control", "treated", "vehicle"])[x]


def labels(prefix, codes):
    return np.array([f"{prefix}{code:02d}" for code in codes])


def effects(rng, size, share=0.1, up=0.5, features=FEATURES):
    effect = np.zeros(features)
    count = round(share * features)
    sign = np.where(rng.random(count) < up, 1, -1)
    effect[rng.choice(features, count, replace=False)] = sign * size * rng.uniform(0.6, 1.4, count)
    return effect


def loadings(rng, size, share=1.0):
    return rng.normal(0, size, (FEATURES, 1)) * (rng.random((FEATURES, 1)) < share)


def noise(rng, n, sd=0.3, prior=6, features=FEATURES):
    spread = sd * np.sqrt(prior / rng.chisquare(prior, (features, 1)))
    return spread * rng.normal(size=(features, n))


def intensities(rng, effect, x, sd=0.3, scale=1.0):
    level = rng.normal(9, 1.5, (len(effect), 1))
    return level + np.outer(effect, x) + scale * noise(rng, len(x), sd, features=len(effect))


def sequence(rng, shift, level=None, depth=1.0, cv=0.2, scatter=0.35):
    """Negative binomial counts, given log2 shifts by feature and sample."""
    level = rng.normal(5, 1.3, FEATURES) if level is None else level
    shape = 1 / (cv * rng.lognormal(0, scatter, (len(level), 1))) ** 2
    mean = np.exp(level)[:, None] * 2**shift * depth * rng.lognormal(0, 0.15, shift.shape[1])
    return rng.poisson(mean * rng.gamma(shape, 1 / shape, shift.shape))


def counts(rng, controls, treated, size=1.5, scatter=0.35):
    x, effect = split(controls, treated), effects(rng, size)
    return pack(sequence(rng, np.outer(effect, x), scatter=scatter), effect, group=groups(x))


def induced_counts(rng):
    x, effect = split(6, 6), effects(rng, 1.6, share=0.2, up=1)
    return pack(sequence(rng, np.outer(effect, x)), effect, group=groups(x))


def shallow_counts(rng):
    x, effect = split(12, 12), effects(rng, 1.6)
    y = sequence(rng, np.outer(effect, x), rng.normal(3.5, 1.5, FEATURES), np.where(x, 0.2, 1))
    return pack(y, effect, group=groups(x))


def degraded_counts(rng):
    x, effect = split(24, 24), effects(rng, 0.7)
    rin = 7.5 - 1.2 * x + np.concatenate([rng.permutation(np.linspace(-2, 2, 24)) for _ in "ab"])
    shift = np.outer(effect, x) + loadings(rng, 0.35, 0.6) * (rin - 7)
    return pack(sequence(rng, shift), effect, group=groups(x), rin=rin.round(2))


def paired_counts(rng):
    x, patient, effect = np.tile([0, 1], 6), np.arange(12) // 2, effects(rng, 1.1)
    shift = np.outer(effect, x) + noise(rng, 6, 0.5)[:, patient]
    return pack(sequence(rng, shift), effect, group=groups(x), patient=labels("p", patient))


def factorial_counts(rng):
    x, mutant, effect = np.tile(split(6, 6), 2), split(12, 12), effects(rng, 1.5)
    shift = np.outer(effect, x * mutant) + loadings(rng, 0.7, 0.4) * x
    shift += loadings(rng, 0.7, 0.2) * mutant
    genotype = np.array(["wildtype", "knockout"])[mutant]
    return pack(sequence(rng, shift), effect, group=groups(x), genotype=genotype)


def uneven_batches(rng):
    x, batch = split(12, 12), np.repeat([0, 1, 0, 1], [9, 3, 3, 9])
    effect = effects(rng, 0.9)
    y = intensities(rng, effect, x) + loadings(rng, 0.5) * batch
    return pack(y, effect, group=groups(x), batch=labels("b", batch))


def hidden_factor(rng):
    x, effect = split(24, 24), effects(rng, 0.6)
    factor = rng.normal(size=(2, 24))
    factor = (factor - factor.mean(1, keepdims=True)).ravel() + 0.4 * x
    return pack(intensities(rng, effect, x) + loadings(rng, 0.3) * factor, effect, group=groups(x))


def curved_arrays(rng):
    x, effect = split(6, 6), effects(rng, 1.1)
    y = intensities(rng, effect, x)
    bend = 0.2 * x + rng.normal(0, 0.04, 12)
    return pack(y + bend * np.tanh((y - 9) / 1.5), effect, group=groups(x))


def uneven_arrays(rng):
    x, effect = split(6, 6), effects(rng, 1.1)
    scale = np.concatenate([rng.permutation([1, 1, 1, 1, 1.5, 3]) for _ in "ab"])
    return pack(intensities(rng, effect, x, scale=scale), effect, group=groups(x))


def repeated_biopsies(rng):
    patient, x, effect = np.arange(48) // 4, split(24, 24), effects(rng, 1.2)
    share = rng.beta(0.6, 0.9, (FEATURES, 1))
    y = intensities(rng, effect, x, scale=np.sqrt(1 - share))
    y += np.sqrt(share) * noise(rng, 12, 0.35, prior=20)[:, patient]
    return pack(y, effect, group=groups(x), patient=labels("p", patient))


def trial(rng):
    """Before and after in two arms, whose patients differ from the start in some features."""
    patient, after, x = np.arange(48) // 2, np.tile([0, 1], 24), split(24, 24)
    effect = effects(rng, 1.1)
    y = intensities(rng, effect, x * after) + noise(rng, 24)[:, patient]
    y += loadings(rng, 0.8, 0.4) * x + loadings(rng, 0.3, 0.3) * after
    visit = np.array(["baseline", "followup"])[after]
    return pack(y, effect, group=groups(x), visit=visit, patient=labels("p", patient))


def quiet_third_group(rng):
    x, effect = np.repeat([0, 1, 2], [6, 6, 12]), effects(rng, 1.1)
    y = intensities(rng, effect, x == 1, scale=np.where(x == 2, 0.55, 1))
    return pack(y + loadings(rng, 0.6, 0.2) * (x == 2), effect, group=groups(x))


def variable_cases(rng):
    x, effect = split(36, 12), effects(rng, 1.1)
    scale = 1 + x * 1.5 * (rng.random((FEATURES, 1)) < 0.3)
    return pack(intensities(rng, effect, x, scale=scale), effect, group=groups(x))


def ageing_methylation(rng):
    """Methylation and exposure both rise with the logarithm of age."""
    age, effect = rng.permutation(np.geomspace(1, 70, 96)), effects(rng, 0.2)
    exposure = 0.8 * np.log(age) + rng.normal(0, 0.7, 96)
    logit = rng.normal(0, 1.5, (FEATURES, 1)) + noise(rng, 96)
    logit += np.outer(effect, exposure - 1.7) + loadings(rng, 0.35, 0.35) * (np.log(age) - 2)
    return pack(expit(logit), effect, exposure=exposure, age=age.round(2))


def blood_methylation(rng):
    x, effect = split(24, 24), effects(rng, 0.7)
    spread = np.concatenate([rng.permutation(np.linspace(-0.15, 0.15, 24)) for _ in "ab"])
    share = 0.5 + 0.1 * x + spread
    base = rng.normal(0, 1.5, (FEATURES, 1)) + np.outer(effect, x) + noise(rng, 48, 0.2)
    beta = (1 - share) * expit(base) + share * expit(base + loadings(rng, 2.5, 0.25))
    return pack(beta, effect, group=groups(x), neutrophils=share)


def skewed_dose(rng):
    dose, effect = rng.permutation(np.geomspace(0.1, 10, 48)), effects(rng, 0.15)
    y = intensities(rng, effect, dose, scale=np.sqrt(0.7 + 0.25 * dose))
    return pack(y, effect, dose=dose)


def proteins(rng):
    """Log intensities, missing at random and near the detection limit."""
    x, effect = split(6, 6), effects(rng, 1.3)
    y = intensities(rng, effect, x) + rng.normal(0, 0.1, 12)
    lost = rng.random(y.shape) < 0.08 + 0.92 * expit((7 - y) / 0.5)
    return pack(np.where(lost, np.nan, y + 14), effect, group=groups(x))


def multiplexed_proteins(rng):
    """Each plex is divided by its own noisy reference channel, and misses some proteins."""
    plex, effect = np.arange(24) // 6, effects(rng, 1.0)
    x = np.concatenate([split(6 - k, k) for k in (2, 4, 1, 5)])
    y = intensities(rng, effect, x) + noise(rng, 4, 0.3)[:, plex]
    y[(rng.random((FEATURES, 4)) < 0.12)[:, plex]] = np.nan
    return pack(y, effect, group=groups(x), plex=labels("x", plex))


def urine(rng):
    x, effect = split(12, 12), effects(rng, 1.0)
    y = intensities(rng, effect, x, sd=0.4)
    dominant = np.flatnonzero(effect > 0)[:3]
    y[dominant] += 15.3 - y[dominant][:, x == 0].mean(1, keepdims=True)
    return pack(2 ** (y + 6 + rng.normal(0, 0.7, 24)), effect, group=groups(x))


def drifting_metabolites(rng):
    x = np.concatenate([rng.permutation(split(12 - k, k)) for k in (3, 5, 7, 9)])
    hours, effect = np.arange(48) * 0.45, effects(rng, 0.7)
    t = hours / hours.max() * 2 - 1
    y = intensities(rng, effect, x) + loadings(rng, 0.4) * t + loadings(rng, 0.2) * t**2
    return pack(2 ** (y + 6), effect, group=groups(x), hours=hours)


def gut(rng):
    x, effect = split(24, 24), effects(rng, 2.0, share=0.15, up=0.9, features=200)
    level = rng.normal(4.5, 1.4, 200)
    y = sequence(rng, np.outer(effect, x), level, rng.lognormal(0, 0.4, 48), 0.8, 0.2)
    return pack(y, effect, group=groups(x))


def splicing(rng):
    """Inclusion levels. The small group has fewer junction reads."""
    x, effect = split(18, 6), effects(rng, 1.8)
    psi = expit(rng.normal(0, 0.9, (FEATURES, 1)) + np.outer(effect, x) + noise(rng, 24, 0.2))
    reads = rng.poisson(rng.lognormal(4.3, 0.5, (FEATURES, 1)) * np.where(x, 0.35, 1)) + 1
    return pack(rng.binomial(reads, psi) / reads, effect, group=groups(x))


def dropout_screen(rng):
    x, effect = split(3, 3), effects(rng, 2.2, share=0.2, up=0.05)
    y = sequence(rng, np.outer(effect, x), rng.normal(6, 0.7, FEATURES), cv=0.15)
    return pack(y, effect, group=groups(x))


def small_panel(rng):
    x, effect = split(12, 12), effects(rng, 0.8, features=40)
    return pack(intensities(rng, effect, x), effect, group=groups(x))


def cells(rng, crossed=False):
    """Eight donors in one condition each, or six donors that each respond in their own way."""
    sample = np.repeat(np.arange(12 if crossed else 8), 16 if crossed else [14, 30, 20, 32] * 2)
    x, donor = (sample % 2, sample // 2) if crossed else (sample // 4, sample)
    effect = effects(rng, 1.8)
    shift = np.outer(effect, x) + noise(rng, donor.max() + 1, 0.25, 10)[:, donor]
    if crossed:
        shift += noise(rng, 12, 0.15, 10)[:, sample]
    mean = rng.lognormal(0.3, 1, (FEATURES, 1)) * 2**shift * rng.lognormal(0, 0.3, len(x))
    return pack(rng.poisson(mean), effect, group=groups(x), donor=labels("d", donor))
