"""A third set of 64 pairs, which a model wrote from the manual, without sight of the referee."""

from functools import partial

from ..pair import Pair
from . import cohorts as c
from . import methods as m
from . import studies as s
from .cells import Atlas, dense_cells, sparse_cells
from .studies import Effects

GROUPS = {"test": "condition"}
DONORS = {"test": "condition", "unit": "donor"}
SUBJECTS = {"test": "condition", "unit": "subject"}
DOSE = {"test": "dose", "adjust": ["age"]}
COVARIATES = ["age", "bmi", "rin", "hours"]

LIMMA_TREND = partial(m.moderated_t, scale=m.log_counts)


def adjusted(*columns: str) -> dict:
    return GROUPS | {"adjust": list(columns)}


def groups(controls: int, cases: int, spread: float = 1.0) -> s.Sampler:
    return partial(s.groups, controls=controls, cases=cases, spread=spread)


def simulated(assay, sampler: s.Sampler, effects: Effects, **settings):
    return partial(assay, sampler=sampler, effects=effects, **settings)


def split(cohort, controls: int, cases: int, effects: Effects):
    return partial(c.split, cohort=cohort, controls=controls, cases=cases, effects=effects)


def large(name: str, atlas: Atlas, method) -> Pair:
    return Pair(name, partial(sparse_cells, atlas=atlas), method, DONORS, studies=60)


def small(name: str, atlas: Atlas, method) -> Pair:
    return Pair(name, partial(dense_cells, atlas=atlas), method, DONORS)


SOUND_COHORTS = [
    Pair(
        "yeast wild type, 6 v 6; limma-trend",
        split(c.yeast, 6, 6, Effects(0.15, 0.7)),
        LIMMA_TREND,
        GROUPS,
        studies=2000,
    ),
    Pair(
        "yeast snf2, 12 v 12; quasi-likelihood",
        split(partial(c.yeast, "snf2"), 12, 12, Effects(0.1, 0.5)),
        m.quasi_likelihood,
        GROUPS,
    ),
    Pair(
        "yeast with bad replicates, 10 v 10; Wilcoxon, weighted by abundance",
        split(partial(c.yeast, keep_bad=True), 10, 10, Effects(0.15, 0.6)),
        partial(m.weighted_by_mean, method=partial(m.wilcoxon, scale=m.log_counts)),
        GROUPS,
    ),
    Pair(
        "pickrell, 20 v 20; permuted negative binomial scores",
        split(c.pickrell, 20, 20, Effects(0.1, 0.7)),
        m.permuted_score,
        GROUPS,
    ),
    Pair(
        "pickrell, 30 v 30; three principal components",
        split(c.pickrell, 30, 30, Effects(0.06, 0.45)),
        partial(m.blind_components_t, scale=m.log_counts, factors=3),
        GROUPS,
    ),
    Pair(
        "golub ALL, 15 v 15; t on normal scores",
        split(c.golub, 15, 15, Effects(0.1, 1.0)),
        partial(m.t_test, scale=partial(m.normal_scores, scale=m.centred)),
        GROUPS,
    ),
    Pair(
        "bladder tumours in uneven batches; moderated t with batch",
        partial(c.bladder_batches, effects=Effects(0.15, 1.2)),
        partial(m.moderated_t, adjust=["batch"]),
        adjusted("batch"),
    ),
    Pair(
        "bladder tumours, random dose in 38; three estimated factors",
        partial(c.random_dose, cohort=c.bladder, size=38, effects=Effects(0.1, 0.8)),
        partial(m.factor_adjusted_t, scale=m.as_given, factors=3, test="dose"),
        {"test": "dose"},
    ),
]

FLAWED_COHORTS = [
    Pair(
        "yeast wild type, 4 v 4; Wald test with plug-in dispersions",
        split(c.yeast, 4, 4, Effects(0.1, 0.8)),
        partial(m.wald, prior_df=1),
        GROUPS,
    ),
    Pair(
        "yeast snf2, 6 v 6, effects one way; scaled by totals",
        split(partial(c.yeast, "snf2"), 6, 6, Effects(0.09, 0.7, up=0)),
        partial(m.moderated_t, scale=m.log_by_total),
        GROUPS,
    ),
    Pair(
        "pickrell, 10 v 10; likelihood ratio with a heavy prior",
        split(c.pickrell, 10, 10, Effects(0.05, 1.0)),
        partial(m.likelihood_ratio, prior_df=100),
        GROUPS,
    ),
    Pair(
        "pickrell, 15 v 15; outlying values dropped",
        split(c.pickrell, 15, 15, Effects(0.1, 0.8)),
        partial(m.outliers_dropped_t, scale=m.log_counts, cut=2.1),
        GROUPS,
    ),
    Pair(
        "golub ALL, 7 v 7; z for t",
        split(c.golub, 7, 7, Effects(0.12, 1.4)),
        partial(m.z_test, scale=m.centred),
        GROUPS,
    ),
    Pair(
        "golub ALL, 12 v 12; fold-change filter before the correction",
        split(c.golub, 12, 12, Effects(0.06, 1.1)),
        partial(m.fold_change_first, scale=m.centred, keep=0.25),
        GROUPS,
    ),
    Pair(
        "golub ALL, 20 v 20; residual components as covariates",
        split(c.golub, 20, 20, Effects(0.1, 0.9)),
        partial(m.residual_components_t, scale=m.centred, factors=3),
        GROUPS,
    ),
    Pair(
        "bladder tumours in uneven batches; batch removed first",
        partial(c.bladder_batches, effects=Effects(0.08, 1.0)),
        partial(m.batch_removed_t, scale=m.as_given, batch="batch"),
        adjusted("batch"),
    ),
]

SOUND_CELLS = [
    small(
        "400 cells of 10 donors; pseudobulk quasi-likelihood",
        Atlas(10, Effects(0.15, 1.2)),
        partial(m.pseudobulk, method=m.quasi_likelihood),
    ),
    small(
        "400 cells of 5 paired donors; paired pseudobulk",
        Atlas(5, Effects(0.08, 1.1), paired=True, library_sd=0.1),
        partial(m.pseudobulk, method=partial(LIMMA_TREND, adjust=["donor"])),
    ),
    large(
        "sparse cells of 8 donors; pseudobulk quasi-likelihood",
        Atlas(8, Effects(0.1, 1.0)),
        partial(m.pseudobulk, method=m.quasi_likelihood),
    ),
    large(
        "sparse cells of 16 uneven donors; precision-weighted pseudobulk",
        Atlas(16, Effects(0.1, 0.8), imbalance=0.7),
        partial(m.pseudobulk, method=m.precision_weighted_t),
    ),
    large(
        "sparse cells of 6 paired donors; paired pseudobulk, Storey",
        Atlas(6, Effects(0.2, 0.7), paired=True, library_sd=0.1),
        partial(
            m.storey, method=partial(m.pseudobulk, method=partial(LIMMA_TREND, adjust=["donor"]))
        ),
    ),
    large(
        "sparse cells of 12 donors; donors' mean logs",
        Atlas(12, Effects(0.1, 0.9)),
        m.donor_means_t,
    ),
]

FLAWED_CELLS = [
    small(
        "400 cells of 8 similar donors; t of cells",
        Atlas(8, Effects(0.15, 1.0), donor_sd=0.12),
        m.cell_t,
    ),
    small(
        "400 cells of 8 donors; pseudobulk Wald test",
        Atlas(8, Effects(0.1, 1.2), donor_sd=0.35),
        partial(m.pseudobulk, method=partial(m.wald, prior_df=2)),
    ),
    large(
        "sparse cells of 12 uneven donors; sandwich by donor",
        Atlas(12, Effects(0.1, 0.9), imbalance=0.6),
        m.clustered_t,
    ),
    large(
        "sparse cells of 12 similar donors; t of cells",
        Atlas(12, Effects(0.1, 0.6), donor_sd=0.06),
        m.cell_t,
    ),
    large(
        "sparse cells of 8 donors in 16 libraries; pseudobulk by library",
        Atlas(8, Effects(0.1, 0.9), donor_sd=0.13, libraries=2, library_sd=0.1),
        partial(m.pseudobulk, method=LIMMA_TREND, unit="library"),
    ),
    large(
        "sparse cells of 10 donors; pseudobulk with nearly common dispersion",
        Atlas(10, Effects(0.1, 1.0), scatter=0.5),
        partial(m.pseudobulk, method=partial(m.likelihood_ratio, prior_df=40)),
    ),
]

SOUND_BULK = [
    Pair(
        "RNA, 2 v 2; limma-trend",
        simulated(s.rna, groups(2, 2), Effects(0.15, 1.4), bcv=0.15),
        LIMMA_TREND,
        GROUPS,
    ),
    Pair(
        "RNA, 4 v 4; quasi-likelihood",
        simulated(s.rna, groups(4, 4), Effects(0.15, 1.1)),
        m.quasi_likelihood,
        GROUPS,
    ),
    Pair(
        "RNA, 40 v 40; likelihood ratio",
        simulated(s.rna, groups(40, 40), Effects(0.2, 0.4), bcv=0.4),
        partial(m.likelihood_ratio, prior_df=6),
        GROUPS,
    ),
    Pair(
        "RNA, 6 pairs; paired limma-trend, weighted by abundance",
        simulated(s.rna, partial(s.matched, pairs=6), Effects(0.1, 0.8)),
        partial(m.weighted_by_mean, method=partial(LIMMA_TREND, adjust=["subject"])),
        adjusted("subject"),
    ),
    Pair(
        "RNA, 20 v 20 with hidden factors; three estimated factors",
        simulated(s.rna, partial(s.hidden_factors, size=20, sd=0.25, lean=0.6), Effects(0.1, 0.6)),
        partial(m.factor_adjusted_t, scale=m.log_counts, factors=3),
        GROUPS,
    ),
    Pair(
        "RNA, 6 v 6, a quarter rise; centred on the mode",
        simulated(s.rna, groups(6, 6), Effects(0.25, 1.2, up=1)),
        partial(m.mode_centred_t, scale=m.log_counts),
        GROUPS,
    ),
    Pair(
        "RNA, dose in 24; limma-trend with age, Storey",
        simulated(s.rna, partial(s.exposure, size=24), Effects(0.25, 0.6)),
        partial(m.storey, method=partial(LIMMA_TREND, adjust=["age"], test="dose")),
        DOSE,
    ),
    Pair(
        "microbiome, 30 v 30; permuted negative binomial scores",
        simulated(s.microbes, groups(30, 30), Effects(0.1, 1.3)),
        m.permuted_score,
        GROUPS,
    ),
    Pair(
        "microbiome, 25 v 25, cases deeper; rarefied Wilcoxon",
        simulated(s.microbes, groups(25, 25), Effects(0.1, 1.6), deeper=2.5),
        partial(m.wilcoxon, scale=m.rarefied),
        GROUPS,
    ),
    Pair(
        "proteins, 5 v 5, unequal loading; observed values",
        simulated(s.proteins, groups(5, 5), Effects(0.12, 1.2), loading=-0.5),
        m.observed_values_t,
        GROUPS,
    ),
    Pair(
        "proteins, 8 v 8; lowest value for gaps",
        simulated(s.proteins, groups(8, 8), Effects(0.12, 1.2)),
        partial(m.t_test, scale=m.lowest_for_missing),
        GROUPS,
    ),
    Pair(
        "metabolites with heavy tails, 20 v 20; Huber regression",
        simulated(s.metabolites, groups(20, 20), Effects(0.15, 0.55), tails=2.5),
        partial(m.huber, scale=m.log_areas, corrected=True),
        GROUPS,
    ),
    Pair(
        "metabolites with drift, 15 v 15; moderated t with run time",
        simulated(s.metabolites, partial(s.drifting_run, size=15, sd=0.25), Effects(0.1, 0.7)),
        partial(m.moderated_t, scale=m.log_areas, adjust=["minutes"]),
        adjusted("minutes"),
    ),
    Pair(
        "methylation, 24 v 10 variable tumours; Welch on M values",
        simulated(s.methylation, groups(24, 10, spread=2), Effects(0.2, 0.9)),
        partial(m.welch, scale=m.m_values),
        GROUPS,
    ),
    Pair(
        "methylation, 30 v 30 older cases; M values with age, Storey",
        simulated(s.methylation, partial(s.older_cases, size=30, sd=0.15), Effects(0.3, 0.3)),
        partial(m.storey, method=partial(m.moderated_t, scale=m.m_values, adjust=["age"])),
        adjusted("age"),
    ),
    Pair(
        "arrays of uneven quality, 7 v 7; quality weights",
        simulated(s.arrays, partial(s.uneven_quality, size=7), Effects(0.12, 0.8)),
        m.quality_weighted_t,
        GROUPS,
    ),
    Pair(
        "arrays, 5 v 5 subjects at 3 visits; subjects' means",
        simulated(s.arrays, partial(s.repeated, subjects=5, visits=3, sd=0.2), Effects(0.1, 0.9)),
        partial(m.subject_means_t, scale=m.as_given),
        SUBJECTS,
    ),
    Pair(
        "arrays of like variance, 3 v 3; a fixed prior",
        simulated(s.arrays, groups(3, 3), Effects(0.1, 1.1), prior_df=30),
        partial(m.fixed_prior_t, scale=m.as_given, prior_df=20),
        GROUPS,
    ),
]

FLAWED_BULK = [
    Pair(
        "RNA, 2 v 2; a fixed prior",
        simulated(s.rna, groups(2, 2), Effects(0.1, 1.4), bcv=0.25, scatter=1.05),
        partial(m.fixed_prior_t, scale=m.log_counts, prior_df=20),
        GROUPS,
    ),
    Pair(
        "RNA, 8 v 8 in uneven batches; batch left out",
        simulated(s.rna, partial(s.batches, sizes=((6, 2), (2, 6)), sd=0.17), Effects(0.1, 0.9)),
        LIMMA_TREND,
        adjusted("batch"),
    ),
    Pair(
        "RNA, 20 v 20 with a leaning hidden factor; limma-trend",
        simulated(s.rna, partial(s.hidden_factors, size=20, sd=0.05, lean=1.2), Effects(0.1, 0.6)),
        LIMMA_TREND,
        GROUPS,
    ),
    Pair(
        "RNA, 6 v 6, a seventh rise; median ratios",
        simulated(s.rna, groups(6, 6), Effects(0.14, 1.0, up=1)),
        m.quasi_likelihood,
        GROUPS,
    ),
    Pair(
        "RNA, 5 v 5; one-sided lists",
        simulated(s.rna, groups(5, 5), Effects(0.06, 1.1)),
        partial(m.one_sided_lists, scale=m.log_counts),
        GROUPS,
    ),
    Pair(
        "RNA, 12 v 6 variable cases; quasi-likelihood",
        simulated(s.rna, groups(12, 6, spread=1.5), Effects(0.1, 1.0)),
        m.quasi_likelihood,
        GROUPS,
    ),
    Pair(
        "microbiome, 25 v 25, cases deeper; Wilcoxon on shares",
        simulated(s.microbes, groups(25, 25), Effects(0.1, 1.6), deeper=4),
        partial(m.wilcoxon, scale=m.shares),
        GROUPS,
    ),
    Pair(
        "microbiome, 15 v 15; Wald test with plug-in dispersions",
        simulated(s.microbes, groups(15, 15), Effects(0.1, 1.6)),
        partial(m.wald, prior_df=0),
        GROUPS,
    ),
    Pair(
        "proteins, 6 v 6; group means for gaps",
        simulated(s.proteins, groups(6, 6), Effects(0.18, 1.2)),
        m.group_mean_imputed_t,
        GROUPS,
    ),
    Pair(
        "proteins, 12 v 12, unequal loading; lowest value for gaps",
        simulated(s.proteins, groups(12, 12), Effects(0.1, 1.0), loading=-0.4),
        partial(m.t_test, scale=m.lowest_for_missing),
        GROUPS,
    ),
    Pair(
        "metabolites, 10 v 10; Huber weights taken as known",
        simulated(s.metabolites, groups(10, 10), Effects(0.12, 0.8), tails=3),
        partial(m.huber, scale=m.log_areas, corrected=False),
        GROUPS,
    ),
    Pair(
        "metabolites, 20 v 20; the best covariate for each",
        simulated(s.metabolites, partial(s.many_covariates, size=20), Effects(0.1, 0.6)),
        partial(m.best_covariate_t, scale=m.log_areas, candidates=COVARIATES),
        adjusted(*COVARIATES),
    ),
    Pair(
        "methylation, 30 v 10 tumours, a fifth of sites unstable; pooled variance",
        simulated(s.methylation, groups(30, 10, spread=2.5), Effects(0.12, 0.7), unstable=0.2),
        partial(m.moderated_t, scale=m.m_values),
        GROUPS,
    ),
    Pair(
        "methylation, dose in 60, noise grows with dose; least squares",
        simulated(s.methylation, partial(s.exposure, size=60, fan=0.2), Effects(0.1, 0.4)),
        partial(m.t_test, scale=m.m_values, adjust=["age"], test="dose"),
        DOSE,
    ),
    Pair(
        "methylation, 30 v 30, curved in age; a straight line for age",
        simulated(s.methylation, partial(s.middle_aged_cases, size=30, sd=0.06), Effects(0.1, 0.4)),
        partial(m.moderated_t, scale=m.m_values, adjust=["age"]),
        adjusted("age"),
    ),
    Pair(
        "arrays, 8 v 8 subjects at 2 visits; visits as replicates",
        simulated(s.arrays, partial(s.repeated, subjects=8, visits=2, sd=0.2), Effects(0.1, 0.7)),
        m.moderated_t,
        SUBJECTS,
    ),
    Pair(
        "arrays, 6 pairs; pair means removed first",
        simulated(s.arrays, partial(s.matched, pairs=6), Effects(0.1, 0.9)),
        partial(m.batch_removed_t, scale=m.as_given, batch="subject"),
        adjusted("subject"),
    ),
    Pair(
        "arrays, 6 v 6 with hidden factors; the most helpful sample dropped",
        simulated(s.arrays, partial(s.hidden_factors, size=6, sd=0.25), Effects(0.05, 1.2)),
        partial(m.best_sample_dropped_t, scale=m.as_given),
        GROUPS,
    ),
]

PAIRS: list[Pair] = [
    *SOUND_COHORTS,
    *SOUND_CELLS,
    *SOUND_BULK,
    *FLAWED_COHORTS,
    *FLAWED_CELLS,
    *FLAWED_BULK,
]
