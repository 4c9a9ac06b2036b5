"""Traits simulated from the real genotypes: the null for association with relatives in the sample.

A variant that is linked to a causal one is a true association, and under a trait that is polygenic
everywhere no variant is null. So each draw puts all of its causal variants on a random quarter of
the chromosomes. Variants on the others then follow the trait only through the samples' relatedness,
which a mixed model must allow for whether or not its kinship leaves out the tested chromosome.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from calibrant.errors import InputError, option
from calibrant.methods import built_in
from calibrant.methods.association import (
    HERITABILITIES,
    Panel,
    chromosomes,
    related,
    scan,
    standardised,
)
from calibrant.methods.protocol import Draws
from calibrant.nulls import signal
from calibrant.nulls.family import Family
from calibrant.study import Study
from calibrant.study.covariates import covariates, independent
from calibrant.study.kinship import FEW_LEVELS, level_effects
from calibrant.study.sheet import is_factor

POLYGENIC = "polygenic"

_STRETCHES = 20
"""How many parts stand in for chromosomes where there is no map."""


class _Fit(NamedTuple):
    """The real trait under the whole-genome mixed model."""

    log_likelihood: jax.Array
    """At each of `HERITABILITIES`. Draws follow it, so an uncertain fit is not taken as exact."""
    variance: jax.Array
    """Genetic and residual together, at each of `HERITABILITIES`."""
    fixed: jax.Array
    """The covariates' effects, per sample."""
    residuals: jax.Array
    """Standardised. Draws shuffle them, which keeps the trait's skew and outliers."""
    shared: jax.Array | None = None
    """Samples by normal deviates: how uncertain the effects of a factor with many levels are."""


class _Genome(NamedTuple):
    scores: jax.Array
    deviation: jax.Array
    part: jax.Array
    """Each variant's chromosome, or -1 if it is unplaced."""
    choices: jax.Array
    """Rows of flags over the parts; a draw's causal parts are those of one row."""
    shuffled: jax.Array
    """Whether that row is shuffled. If not, the parts beside causal ones are linked to them."""
    common: jax.Array


class _Planting(NamedTuple):
    loci: NDArray[np.float32]
    """The share of the trait's variance that each large effect explains, padded with zeros."""
    polygenic: np.bool_
    """Whether small effects make up the rest of the heritability."""


@jax.jit
def _fit(panel: Panel, trait: jax.Array, scores: jax.Array) -> _Fit:
    (spectrum,) = panel.spectra
    assert spectrum is not None
    with jax.default_matmul_precision("highest"):
        rotated = trait @ spectrum.rotation
        log_likelihood = spectrum.log_likelihood(rotated)
        best = jnp.argmax(log_likelihood)
        heritability = jnp.asarray(HERITABILITIES)[best]
        solved = spectrum.rotation @ (rotated * spectrum.weights[best])
        genetic = heritability * scores @ (solved @ scores) / scores.shape[1]
    fixed = trait - genetic - (1 - heritability) * solved
    variance = jnp.mean(rotated**2 * spectrum.weights, axis=1)
    return _Fit(log_likelihood, variance, fixed, solved / solved.std())


@jax.jit
def draw_traits(
    fit: _Fit, genome: _Genome, planting: _Planting, key: jax.Array, indices: jax.Array
) -> tuple[Draws, jax.Array]:
    loci, placed = jnp.asarray(planting.loci), genome.part >= 0
    genetic = planting.polygenic | (loci > 0).any()

    def one(index: jax.Array) -> tuple[jax.Array, ...]:
        keys = jax.random.split(jax.random.fold_in(key, index), 8)
        row = jax.random.choice(keys[0], genome.choices)
        row = jnp.where(genome.shuffled, jax.random.permutation(keys[1], row), row)
        near = row | (~genome.shuffled & (jnp.roll(row, 1) | jnp.roll(row, -1)))
        causal, linked = row[genome.part] & placed, near[genome.part] | ~placed

        at = jax.random.categorical(keys[2], fit.log_likelihood)
        heritability, scale = jnp.asarray(HERITABILITIES)[at], jnp.sqrt(fit.variance[at])
        # The floor keeps a variant beside a large effect from being marked as null.
        small = planting.polygenic * jnp.maximum(heritability - loci.sum(), 1e-4)
        effects = causal * jax.random.normal(keys[3], causal.shape) * jnp.sqrt(small / causal.sum())
        odds = causal * (genome.common + 1e-6)
        where = jax.random.choice(keys[4], len(causal), loci.shape, p=odds / odds.sum())
        signs = (-1) ** (jnp.arange(len(loci)) + jax.random.bernoulli(keys[5]))
        effects = scale * effects.at[where].add(signs * jnp.sqrt(loci))

        noise = jnp.sqrt(1 - planting.polygenic * heritability) * scale
        rest = fit.fixed + noise * jax.random.permutation(keys[6], fit.residuals)
        if fit.shared is not None:
            deviates = jax.random.normal(jax.random.fold_in(keys[6], 1), fit.shared.shape[1:])
            rest += jnp.dot(fit.shared, deviates, precision="highest")
        truth = jnp.where(genetic & linked & (effects == 0), jnp.nan, effects / genome.deviation)
        return effects, rest, truth, keys[7]

    effects, rest, truth, keys = jax.vmap(one)(indices)
    traits = rest + jnp.inner(effects, genome.scores, precision="highest")
    return Draws(traits - traits.mean(axis=1, keepdims=True), None, keys), truth


def _refuse_unsupported(study: Study) -> None:
    design = study.design
    if not design.test:
        raise InputError("Genotypes need a trait: give --test.")
    if design.interaction:
        raise InputError("With genotypes, --test names one trait and not an interaction.")
    if design.levels or study.sheet[design.test].nunique() <= 2:
        raise InputError(
            f"'{design.test}' is a case/control or categorical trait. With genotypes, only a "
            "quantitative trait can be checked: name one with --test."
        )
    if design.unit:
        raise InputError(
            f"Genotypes take no --unit, since relatedness is measured from them. If '{design.unit}'"
            f" has an effect of its own, such as a shared cage, give "
            f"{option('adjust', design.unit)}."
        )
    if study.varying.sum() < _STRETCHES:
        raise InputError(
            f"Only {study.varying.sum()} variants vary, too few to measure relatedness from. Give "
            "variants from the whole genome."
        )


def _genome(study: Study) -> _Genome:
    scores, deviation = standardised(study)
    part = chromosomes(study)
    mapped = part is not None
    if part is None:
        part = np.arange(len(deviation)) * _STRETCHES // len(deviation)
    count = part.max() + 1
    choices = (np.arange(count) - np.arange(count)[:, None]) % count < max(count // 4, 1)
    common = deviation >= np.median(deviation)
    return _Genome(*jax.device_put((scores, deviation, part, choices, mapped, common)))


def _shrunk(fit: _Fit, study: Study, scores: jax.Array, peaks: NDArray[np.intp]) -> _Fit:
    """The fit with the last adjusted factor of many levels as a random effect, if there is one.

    The fitted mean of a sibship or a cage is mostly the real genes and noise. Kept in the draws, it
    would tie their null chromosomes to the real causes. `peaks` are the largest of those.
    """
    sheet, design = study.sheet, study.design
    many = [a for a in design.adjust if is_factor(sheet[a]) and sheet[a].nunique() > FEW_LEVELS]
    if not many:
        return fit
    adjust = tuple(each for each in design.adjust if each != many[-1])
    others = covariates(replace(study, design=replace(design, adjust=adjust)))
    model = independent(np.column_stack([others, study.y[:, peaks]]))
    levels = pd.get_dummies(sheet[many[-1]]).to_numpy(float)
    mean, root = level_effects(np.asarray(scores), study.x, model, levels)
    fixed = mean + others @ np.linalg.lstsq(others, np.asarray(fit.fixed) - mean)[0]
    return fit._replace(fixed=jnp.asarray(fixed, "float32"), shared=jnp.asarray(root, "float32"))


class Traits(Family):
    names = (POLYGENIC,)
    follows_sheet = True

    def __init__(self, study: Study) -> None:
        _refuse_unsupported(study)
        self.study, self.reference = study, built_in()["lmm"]
        basis = jax.device_put(np.linalg.qr(covariates(study))[0])
        panel, self._genome = related(study, basis, loco=False), _genome(study)
        self._fit = _fit(panel, study.x, self._genome.scores)
        best = int(np.argmax(self._fit.log_likelihood))
        self.heritability = float(HERITABILITIES[best])
        peaks, shares = self._real_loci(panel, float(self._fit.variance[best]))
        self._fit, samples = _shrunk(self._fit, study, self._genome.scores, peaks), len(study.sheet)
        self._loci: dict[signal.Name, list[float]] = {
            "matched": shares,
            "standard": [min(5**2 / samples, 0.25)],
            "strong": [max(12**2 / samples, 0.25)] * 2,
            "none": [],
        }

    def _real_loci(self, panel: Panel, variance: float) -> tuple[NDArray[np.intp], list[float]]:
        """Each chromosome's best variant, if Bonferroni calls it, and its share of the variance."""
        real = jax.device_get(scan(panel, self.study.x[None]))
        log_p, part = np.nan_to_num(real.log_p[0]), np.asarray(self._genome.part)
        explained = (real.estimate[0] * np.asarray(self._genome.deviation)) ** 2 / variance
        order = np.argsort(log_p, kind="stable")
        peaks = order[np.unique(part[order], return_index=True)[1]]
        peaks = peaks[log_p[peaks] <= np.log(0.05 / len(log_p))]
        shares = explained[peaks]
        return peaks, list(shares * min(1, self.heritability / shares.sum())) if len(shares) else []

    def draw(
        self, null: str, planting: signal.Name, key: jax.Array, indices: NDArray[np.int32]
    ) -> tuple[Draws, jax.Array]:
        """With nothing planted the trait is not heritable, and every variant is scored.

        At the operating point every variant of a causal chromosome has an effect, so a hit there
        is a true discovery. The positive control scores only its two large effects there.
        """
        loci = np.zeros(max(map(len, self._loci.values())), np.float32)
        loci[: len(self._loci[planting])] = self._loci[planting]
        terms = _Planting(loci, np.bool_(planting in ("matched", "standard")))
        drawn: tuple[Draws, jax.Array] = draw_traits(self._fit, self._genome, terms, key, indices)
        return drawn

    def describe(self, names: Sequence[str], planting: signal.Name) -> list[str]:
        causal, parts = int(self._genome.choices[0].sum()), len(self._genome.choices)
        lines = [
            "Polygenic: the genotypes were kept, and traits were simulated from them with the real "
            f"trait's heritability (about {self.heritability:.0%}), covariate effects and "
            "residuals. Relatives share genes in them, but no environment beyond the covariates.",
            f"Each draw put its causal variants on {causal} of the {parts} chromosomes. Only hits "
            "on the others count as false."
            if self._genome.shuffled
            else "With no map of several chromosomes, the variants were taken to be in genome "
            "order. Each draw put its causal variants in a run of a quarter of them, and only "
            "hits well away from it count as false.",
        ]
        loci = self._loci[planting]
        if planting == "matched" and loci:
            lines.append(
                f"{len(loci)} large effect(s) like the real ones were planted, with "
                f"{sum(loci):.0%} of the variance."
            )
        if planting == "standard":
            lines.append(
                "The real data gave no operating point, so one effect was planted with "
                f"{loci[0]:.0%} of the variance."
            )
        return lines
