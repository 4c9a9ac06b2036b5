"""Simulated studies. Each returns features by samples, the sheet, and which features change."""

import numpy as np
import pandas as pd
from scipy.special import expit

FEATURES = 1000


def factor(codes, levels):
    return pd.Categorical.from_codes(np.asarray(codes, int), list(levels))


def numbered(codes, prefix):
    return factor(codes, [f"{prefix}{i:02d}" for i in range(max(codes) + 1)])


def condition(x):
    return factor(x, ["control", "treated"])


def pack(y, effect, **columns):
    ids = [f"s{i:03d}" for i in range(y.shape[1])]
    data = pd.DataFrame(y, [f"f{i:04d}" for i in range(len(y))], ids)
    return data, pd.DataFrame(columns, ids), effect != 0


def effects(rng, size, share=0.1, up=0.5, features=FEATURES):
    """A fixed share of the features change, by amounts scattered around `size`."""
    count = round(share * features)
    sign = np.where(rng.random(count) < up, 1, -1)
    effect = np.zeros(features)
    effect[rng.permutation(features)[:count]] = sign * size * rng.uniform(0.5, 1.5, count)
    return effect


def spread(rng, features=FEATURES, prior=6):
    return 0.35 * np.sqrt(prior / rng.chisquare(prior, (features, 1)))


def level(rng, features=FEATURES):
    return rng.normal(8, 1.5, (features, 1))


def noise(rng, n, features=FEATURES):
    return rng.standard_normal((features, n))


def sequence(rng, shift, dispersion=0.05, centre=5.0, width=1.3):
    """Negative binomial counts around a matrix of log2 shifts."""
    features, n = shift.shape
    base = np.exp(rng.normal(centre, width, (features, 1)))
    phi = (dispersion + 0.3 / (base + 1)) * rng.lognormal(0, 0.5, (features, 1))
    mean = base * rng.lognormal(0, 0.2, n) * 2**shift
    return rng.poisson(mean * rng.gamma(1 / phi, phi, shift.shape))


def rna(rng, n=(6, 6), size=1.3, share=0.1, up=0.5, features=FEATURES, **counts):
    x, effect = np.repeat([0, 1], n), effects(rng, size, share, up, features)
    return pack(sequence(rng, np.outer(effect, x), **counts), effect, group=condition(x))


def rna_batches(rng):
    x = np.repeat([0, 1, 0, 1], [9, 3, 3, 9])
    batch, effect = np.repeat([0, 1], 12), effects(rng, 0.9)
    y = sequence(rng, np.outer(effect, x) + 0.5 * noise(rng, 2)[:, batch])
    return pack(y, effect, group=condition(x), batch=numbered(batch, "b"))


def rna_pairs(rng):
    x, pair, effect = np.tile([0, 1], 6), np.repeat(np.arange(6), 2), effects(rng, 1.1)
    y = sequence(rng, np.outer(effect, x) + 0.6 * noise(rng, 6)[:, pair], 0.03)
    return pack(y, effect, group=condition(x), patient=numbered(pair, "p"))


def rna_factorial(rng):
    """Three features in ten respond to treatment alike in both genotypes."""
    x, mutant = np.tile([0, 1], 12), np.repeat([0, 1], 12)
    effect = effects(rng, 1.5)
    shift = np.outer(effect, x * mutant) + np.outer(effects(rng, 0.6, 0.3), x)
    y = sequence(rng, shift + np.outer(effects(rng, 1, 0.2), mutant))
    return pack(y, effect, group=condition(x), genotype=factor(mutant, ["WT", "mutant"]))


def arrays(rng, n=(6, 6), size=1.0, share=0.1, tails=None, ratio=1, prior=6, features=FEATURES):
    """`ratio` is the treated group's spread over the control's."""
    x, effect = np.repeat([0, 1], n), effects(rng, size, share, features=features)
    shape = features, len(x)
    error = rng.standard_t(tails, shape) if tails else rng.standard_normal(shape)
    error *= spread(rng, features, prior) * ratio**x
    return pack(level(rng, features) + np.outer(effect, x) + error, effect, group=condition(x))


def degraded_arrays(rng, poor=(1, 8)):
    x, effect = np.repeat([0, 1], 6), effects(rng, 1.1)
    error = spread(rng) * noise(rng, 12)
    error[:, list(poor)] *= 3.5
    return pack(level(rng) + np.outer(effect, x) + error, effect, group=condition(x))


def hidden_factors(rng, tilt=0.0, strength=1.0, controls=0):
    """Two unrecorded factors. The first leans on the groups, and the first rows never change."""
    x, effect = np.repeat([0, 1], 20), effects(rng, 0.8)
    effect[:controls] = 0
    factors = rng.standard_normal((2, 40))
    factors[0] += tilt * x
    error = spread(rng) * (noise(rng, 40) + strength * noise(rng, 2) @ factors)
    data, samples, changed = pack(
        level(rng) + np.outer(effect, x) + error, effect, group=condition(x)
    )
    data.index = [f"spike{i:03d}" if i < controls else name for i, name in enumerate(data.index)]
    return data, samples, changed


def third_group(rng, ratio):
    x, effect = np.repeat([0, 1, 2], [6, 6, 12]), effects(rng, 1.0)
    y = level(rng) + np.outer(effect, x == 1) + np.outer(effects(rng, 1.5, 0.3), x == 2)
    y += spread(rng) * noise(rng, 24) * np.where(x == 2, ratio, 1)
    return pack(y, effect, group=factor(x, ["control", "treated", "other"]))


def exposure(rng, fan=0.3):
    """A skewed exposure, with a spread that grows with it."""
    dose = rng.permutation(np.exp(np.linspace(-1.5, 1.5, 96)))
    effect = effects(rng, 0.25)
    y = level(rng) + np.outer(effect, dose) + spread(rng) * noise(rng, 96) * dose**fan
    return pack(y, effect, dose=dose)


def older_cases(rng, curved=False):
    """Methylation. Cases are older, and three sites in ten follow age."""
    x, effect = np.repeat([0, 1], 48), effects(rng, 0.45)
    age = rng.normal(50, np.where(x, 14, 6)) + 3 * x if curved else rng.normal(48 + 12 * x, 9)
    z = (age - 52) / 10
    trend = 0.5 * z**2 if curved else z
    y = rng.choice([-2, 0, 2], (FEATURES, 1)) + np.outer(effect, x)
    y += np.outer(effects(rng, 0.35, 0.3), trend) + spread(rng) * noise(rng, 96)
    return pack(expit(y), effect, group=condition(x), age=age.round(1))


def blood(rng):
    """Methylation against age, while the neutrophil fraction rises with age."""
    age, effect = rng.uniform(20, 80, 96), effects(rng, 0.012)
    fraction = expit(0.3 + 0.01 * (age - 50) + rng.normal(0, 0.35, 96))
    y = rng.choice([-2, 0, 2], (FEATURES, 1)) + np.outer(effect, age - 50)
    y += np.outer(effects(rng, 2, 0.2), fraction - 0.55) + spread(rng) * noise(rng, 96)
    return pack(expit(y), effect, age=age.round(1), neutrophils=fraction.round(3))


def proteins(rng, n=(12, 12), limit=0.0, dropped=0.0, loading=0.0):
    """Log intensities, missing below a detection limit or at random."""
    x, effect = np.repeat([0, 1], n), effects(rng, 1.1)
    y = rng.normal(22, 1.5, (FEATURES, 1)) + np.outer(effect, x) + loading * x
    y += 1.3 * spread(rng) * noise(rng, len(x))
    y[(y < limit) | (rng.random(y.shape) < dropped)] = np.nan
    return pack(y, effect, group=condition(x))


def metabolites(rng, features=FEATURES):
    """Unlogged intensities with a skewed error even on the log scale."""
    x, effect = np.repeat([0, 1], 20), effects(rng, 0.7, features=features)
    error = spread(rng, features) * 1.5 * rng.exponential(1, (features, 40))
    y = 2 ** (6 + level(rng, features) + np.outer(effect, x) + error)
    return pack(y, effect, group=condition(x))


def drifting_run(rng):
    """Unlogged intensities that drift, with the treated samples injected later on the whole."""
    x = np.concatenate([rng.permutation(np.arange(10) < k) for k in (2, 4, 6, 8)]).astype(int)
    order, effect = np.arange(1.0, 41), effects(rng, 0.8)
    y = 6 + level(rng) + np.outer(effect, x) + 0.6 * noise(rng, 1) * order / 40
    y += spread(rng) * noise(rng, 40)
    return pack(2**y, effect, group=condition(x), injection=order)


def microbiome(rng, up=0.5, share=0.1, deeper=1.0, depth=1e5, width=1.3, features=FEATURES):
    """Reads from taxa whose absolute abundance changes, or does not."""
    x, effect = np.repeat([0, 1], 20), effects(rng, 2.2, share, up, features)
    y = rng.normal(0, width, (features, 1)) + 0.8 * noise(rng, 40, features)
    y = np.exp(y) * 2 ** np.outer(effect, x)
    reads = depth * rng.lognormal(0, 0.3, 40) * deeper**x
    return pack(rng.poisson(y / y.sum(0) * reads), effect, group=condition(x))


def cells(rng, between=0.3, crossed=False):
    """240 cells from 12 donors. If crossed, each donor gives cells to both groups."""
    donor = np.repeat(np.arange(12), np.tile([14, 20, 26], 4))
    x = np.arange(240) % 2 if crossed else (donor >= 6).astype(int)
    effect = effects(rng, 1.2)
    shift = np.outer(effect, x) + between * noise(rng, 12)[:, donor]
    mean = rng.lognormal(0.3, 0.9, (FEATURES, 1)) * rng.lognormal(0, 0.25, 240) * np.exp2(shift)
    y = rng.poisson(mean * rng.standard_exponential(mean.shape))
    return pack(y, effect, group=condition(x), donor=numbered(donor, "d"))


def visits(rng, shape=(5, 5)):
    """Twelve subjects seen 2 to 5 times. The subject's share of variance is a beta variable."""
    subject = np.repeat(np.arange(12), np.tile([2, 3, 3, 3, 4, 5], 2))
    x, effect = (subject >= 6).astype(int), effects(rng, 1.0)
    share = rng.beta(*shape, (FEATURES, 1))
    error = np.sqrt(share) * noise(rng, 12)[:, subject] + np.sqrt(1 - share) * noise(rng, 40)
    y = level(rng) + np.outer(effect, x) + spread(rng) * error
    return pack(y, effect, group=condition(x), subject=numbered(subject, "u"))


def crossover(rng):
    """Six subjects, each measured twice in each state, whose responses differ around the mean."""
    subject, x = np.repeat(np.arange(6), 4), np.tile([0, 0, 1, 1], 6)
    effect = effects(rng, 1.3)
    error = noise(rng, 6)[:, subject] + 0.6 * noise(rng, 12)[:, 2 * subject + x] + noise(rng, 24)
    y = level(rng) + np.outer(effect, x) + spread(rng) * error
    return pack(y, effect, group=condition(x), subject=numbered(subject, "u"))


def partly_paired(rng):
    """Six subjects are in both groups, and twelve in only one."""
    subject = np.r_[np.repeat(np.arange(6), 2), np.arange(6, 18)]
    x, effect = np.tile([0, 1], 12), effects(rng, 0.9)
    y = spread(rng) * (noise(rng, 18)[:, subject] + noise(rng, 24))
    y += level(rng) + np.outer(effect, x)
    return pack(y, effect, group=condition(x), subject=numbered(subject, "u"))
