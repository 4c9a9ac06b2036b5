"""Pairs of study and analysis, written without sight of the referee or of its other cases."""

from functools import partial

from ..pair import Pair
from . import cohorts as c
from . import methods as a
from . import models as m
from . import studies as s

GROUP = {"test": "group"}


def linear(test, transform=None, *adjust, **settings):
    settings |= {"transform": transform} if transform else {}
    return partial(a.linear, test=test, adjust=adjust, **settings)


def custom(test, transform=None):
    return partial(a.custom, test=test, **({"transform": transform} if transform else {}))


def on(name, study, options, methods):
    return [Pair(f"{name}; {k}", study, method, dict(options)) for k, method in methods.items()]


SIMULATED = [
    *on(
        "RNA 2 v 2",
        partial(s.counts, controls=2, treated=2, size=2.2, scatter=0.45),
        GROUP,
        {"local pooled error": linear(a.local_pooled_error, m.log_counts)},
    ),
    *on(
        "RNA 2 v 2, cell line",
        partial(s.counts, controls=2, treated=2, size=2.2, scatter=0.2),
        GROUP,
        {"BH weighted by abundance": linear(a.abundance_weighted, m.log_counts)},
    ),
    *on(
        "RNA with many genes induced",
        s.induced_counts,
        GROUP,
        {
            "median ratios and voom": linear(a.voom),
            "fold changes centred on their mode": linear(a.mode_centred, m.log_counts),
        },
    ),
    *on(
        "RNA with one group shallow",
        s.shallow_counts,
        GROUP,
        {
            "log CPM plus one": linear(m.trended, m.log_cpm),
            "thinned to equal depth": linear(m.trended, a.rarefied),
        },
    ),
    *on(
        "degraded RNA",
        s.degraded_counts,
        GROUP | {"adjust": "rin"},
        {
            "RIN split at its median": linear(a.median_split, m.log_counts, "rin"),
            "voom with RIN": linear(a.voom, None, "rin"),
        },
    ),
    *on(
        "paired RNA",
        s.paired_counts,
        GROUP | {"adjust": "patient"},
        {
            "patients removed before the test": linear(a.batch_removed, m.log_counts, "patient"),
            "paired fit with Storey's q-values": linear(a.adaptive, m.log_counts, "patient"),
        },
    ),
    *on(
        "genotype by treatment",
        s.factorial_counts,
        {"test": "genotype:group"},
        {
            "significant in one genotype only": custom(a.responds_in_one, m.log_counts),
            "interaction term": custom(a.interaction, m.log_counts),
        },
    ),
    *on(
        "arrays in uneven batches",
        s.uneven_batches,
        GROUP | {"adjust": "batch"},
        {"batch kept where significant": linear(a.covariate_if_significant, None, "batch")},
    ),
    *on(
        "arrays with a hidden factor",
        s.hidden_factor,
        GROUP,
        {
            "components of the residuals": linear(a.residual_components),
            "factors by robust regression": linear(a.robust_factors),
        },
    ),
    *on(
        "arrays with a curved bias",
        s.curved_arrays,
        GROUP,
        {
            "median centring": linear(m.moderated, m.centred),
            "intensity trend removed": linear(m.moderated, a.detrended),
        },
    ),
    *on(
        "arrays of uneven quality",
        s.uneven_arrays,
        GROUP,
        {"array weights": linear(a.array_weights)},
    ),
    *on(
        "repeated biopsies",
        s.repeated_biopsies,
        GROUP | {"unit": "patient"},
        {
            "consensus correlation": custom(a.consensus_correlation),
            "patient means": custom(a.unit_means),
        },
    ),
    *on(
        "before and after in unlike arms",
        s.trial,
        {"test": "group:visit", "unit": "patient"},
        {
            "follow-up adjusted for baseline": custom(a.baseline_adjusted),
            "change scores": custom(a.change_scores),
        },
    ),
    *on(
        "a quiet third group",
        s.quiet_third_group,
        GROUP | {"levels": ("control", "treated")},
        {
            "variance pooled over all groups": custom(a.all_three_groups),
            "third group as a variance covariate": custom(a.third_group_as_prior),
        },
    ),
    *on(
        "few cases, some more variable",
        s.variable_cases,
        GROUP,
        {"pooled permutation null": linear(a.pooled_permutations), "Welch": linear(a.welch)},
    ),
    *on(
        "methylation across the lifespan",
        s.ageing_methylation,
        {"test": "exposure", "adjust": "age"},
        {
            "linear age": linear(m.moderated, m.logit, "age", tested="exposure"),
            "linear and log age": linear(a.log_covariate, m.logit, "age", tested="exposure"),
        },
    ),
    *on(
        "blood methylation",
        s.blood_methylation,
        GROUP | {"adjust": "neutrophils"},
        {"M-values with cell shares": linear(m.moderated, m.logit, "neutrophils")},
    ),
    *on(
        "noise rising with dose",
        s.skewed_dose,
        {"test": "dose"},
        {
            "moderated slope": linear(m.moderated, tested="dose"),
            "pooled variance function": linear(a.variance_function, tested="dose"),
        },
    ),
    *on(
        "proteins with gaps",
        s.proteins,
        GROUP,
        {
            "group means imputed": linear(a.group_means_imputed, m.centred),
            "well observed values only": linear(a.well_observed, m.centred),
        },
    ),
    *on(
        "multiplexed proteins",
        s.multiplexed_proteins,
        GROUP | {"adjust": "plex"},
        {
            "reference channel trusted": linear(m.observed),
            "plex in the model": linear(m.observed, None, "plex"),
        },
    ),
    *on(
        "urine metabolites",
        s.urine,
        GROUP,
        {
            "total signal scaling": linear(m.moderated, m.log_total),
            "probabilistic quotients": linear(m.moderated, m.log_quotients),
        },
    ),
    *on(
        "drifting metabolites",
        s.drifting_metabolites,
        GROUP | {"adjust": "hours"},
        {"cubic drift in the model": linear(a.cubic_covariate, m.log_quotients, "hours")},
    ),
    *on(
        "200 gut taxa with a bloom",
        s.gut,
        GROUP,
        {
            "rank sum on centred log ratios": linear(a.rank_sum, a.clr),
            "log ratios centred on their mode": linear(a.mode_centred, a.clr),
        },
    ),
    *on(
        "splicing with uneven coverage",
        s.splicing,
        GROUP,
        {"moderated t on arcsines": linear(m.moderated, a.arcsine)},
    ),
    *on(
        "dropout screen",
        s.dropout_screen,
        GROUP,
        {
            "quantile normalisation by group": linear(a.quantiles_by_group, m.log_total),
            "normalised again on stable guides": linear(a.renormalised),
        },
    ),
    *on(
        "panel of 40 proteins",
        s.small_panel,
        GROUP,
        {"one tail, chosen afterwards": linear(a.direction_chosen)},
    ),
    *on(
        "cells from eight donors",
        s.cells,
        GROUP | {"unit": "donor"},
        {
            "sandwich errors by donor": custom(a.clustered_errors, m.log_total),
            "pseudobulk": custom(a.summed_donors),
        },
    ),
    *on(
        "stimulated cells from six donors",
        partial(s.cells, crossed=True),
        GROUP | {"unit": "donor"},
        {
            "cells with donor as a covariate": linear(m.student, m.log_counts, "donor"),
            "paired pseudobulk": custom(a.summed_within_donors),
        },
    ),
]

REAL = [
    *on(
        "real yeast 3 v 3",
        partial(c.real_counts, name="yeast48", controls=3, treated=3, size=1.5),
        GROUP,
        {"Wald test with raw dispersions": linear(a.negative_binomial_wald)},
    ),
    *on(
        "real yeast 12 v 12",
        partial(c.real_counts, name="yeast48", controls=12, treated=12, size=0.8),
        GROUP,
        {"voom": linear(a.voom)},
    ),
    *on(
        "real yeast, contaminated",
        c.contaminated_yeast,
        GROUP | {"adjust": "contamination"},
        {
            "contamination left to normalisation": linear(m.trended, m.log_counts),
            "contamination in the model": linear(m.trended, m.log_counts, "contamination"),
        },
    ),
    *on(
        "real cell lines 6 v 6",
        partial(c.real_counts, name="pickrell", controls=6, treated=6, size=2.0),
        GROUP,
        {"fold-change cut before BH": linear(a.fold_change_first, m.log_counts)},
    ),
    *on(
        "real cell lines 36 v 12",
        partial(c.real_counts, name="pickrell", controls=36, treated=12, size=1.3),
        GROUP,
        {"normal scores": linear(m.student, a.normal_scores)},
    ),
    *on(
        "real cell lines on two lanes",
        c.resequenced_lines,
        GROUP | {"unit": "line"},
        {"lanes as replicates": linear(a.voom), "lanes summed": custom(a.summed_lines)},
    ),
    *on(
        "real bladder tumours",
        c.bladder,
        GROUP,
        {
            "outliers dropped within groups": linear(a.outliers_dropped),
            "winsorised over all samples": linear(a.winsorised),
            "the more variable half": linear(a.variable_half),
        },
    ),
    *on(
        "real bladder tumours 6 v 6",
        partial(c.bladder, controls=6, treated=6, size=1.8),
        GROUP,
        {"only probes that replicate well": linear(a.reproducible_only)},
    ),
    *on(
        "real bladder tumours in batches",
        c.bladder_in_batches,
        GROUP | {"adjust": "batch"},
        {"batches removed before the test": linear(a.batch_removed, None, "batch")},
    ),
    *on(
        "real leukaemias",
        c.leukaemia,
        GROUP,
        {
            "components of the residuals": linear(a.residual_components, m.log_quotients),
            "Cauchy combination of t and ranks": linear(a.cauchy_combination, m.log_quotients),
            "pooled permutation null": linear(a.pooled_permutations, m.log_quotients),
        },
    ),
]

PAIRS = SIMULATED + REAL
