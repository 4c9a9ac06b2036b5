"""Pairs of study and analysis, written without sight of the referee."""

from functools import partial

from ..pair import Pair
from . import cohorts as real
from . import methods as m
from . import scales as s
from . import studies as sim

GROUP = {"test": "group"}
BATCH = GROUP | {"adjust": "batch"}
AGE = GROUP | {"adjust": "age"}
SUBJECT = GROUP | {"unit": "subject"}
DONOR = GROUP | {"unit": "donor"}
LEVELS = GROUP | {"levels": ("control", "treated")}
INJECTION = GROUP | {"adjust": "injection", "numeric": "injection"}
INTERACTION = {"test": "genotype:group"}
DOSE = {"test": "dose"}
BLOOD = {"test": "age", "adjust": "neutrophils"}


def run(test, *steps, **settings):
    return partial(m.analyze, test=test, steps=steps, **settings)


def pair(name, study, method, options=GROUP):
    return Pair(name, study, method, dict(options))


TREND = run(m.moderated, s.log_counts, trend=True)

PAIRS = [
    # RNA counts
    pair(
        "RNA 2 v 2; moderated t with a trend",
        partial(sim.rna, n=(2, 2), size=2.0, centre=6.0, width=1.0),
        TREND,
    ),
    pair(
        "RNA 3 v 3; negative binomial Wald",
        partial(sim.rna, n=(3, 3), size=2),
        run(m.count_glm, dispersion="own"),
    ),
    pair(
        "RNA from a cell line; Poisson Wald",
        partial(sim.rna, n=(3, 3), dispersion=0.002, centre=3.5, width=1.0),
        run(m.count_glm, dispersion="zero"),
    ),
    pair(
        "RNA in uneven batches; voom with batch",
        sim.rna_batches,
        run(m.voom, adjust=["batch"]),
        BATCH,
    ),
    pair(
        "RNA in uneven batches; batch removed first",
        sim.rna_batches,
        run(m.moderated, s.log_counts, s.batch_removed, trend=True),
        BATCH,
    ),
    pair(
        "RNA in pairs; voom with patient",
        sim.rna_pairs,
        run(m.voom, adjust=["patient"]),
        GROUP | {"adjust": "patient"},
    ),
    pair(
        "RNA mostly induced; scaled by totals",
        partial(sim.rna, up=1, share=0.15),
        run(m.moderated, s.log_totals, trend=True),
    ),
    pair(
        "RNA with 4,000 mostly faint genes; weighted by abundance",
        partial(sim.rna, features=4000, centre=2.0, width=1.8),
        partial(TREND, listing=m.abundance_weighted),
    ),
    pair(
        "RNA 6 v 6; corrected within gene sets",
        partial(sim.rna, share=0.03),
        partial(TREND, listing=m.step_up_in_blocks),
    ),
    pair(
        "RNA factorial; interaction term",
        sim.rna_factorial,
        run(m.interaction, s.log_counts),
        INTERACTION,
    ),
    pair(
        "RNA factorial; significant in one genotype only",
        sim.rna_factorial,
        run(m.one_genotype_only, s.log_counts),
        INTERACTION,
    ),
    # Arrays
    pair(
        "arrays with heavy tails; Huber regression",
        partial(sim.arrays, n=(20, 20), size=0.7, tails=3),
        run(m.huber),
    ),
    pair("arrays with two degraded; array weights", sim.degraded_arrays, run(m.array_weighted)),
    pair(
        "arrays with many changes; Storey's q-values",
        partial(sim.arrays, share=0.4),
        run(m.moderated, listing=m.storey),
    ),
    pair("arrays 6 v 6; variance filter and Student", sim.arrays, run(m.student, s.variable_half)),
    pair(
        "arrays 6 v 6; fold change filter before correction",
        partial(sim.arrays, share=0.05),
        run(m.moderated, listing=m.fold_change_first),
    ),
    pair(
        "arrays 2 v 2 with even variances; prior fixed at 50",
        partial(sim.arrays, n=(2, 2), size=1.8, prior=150),
        run(m.moderated, prior=50),
    ),
    pair(
        "arrays 3 v 3 with uneven variances; prior fixed at 50",
        partial(sim.arrays, n=(3, 3), size=1.5, prior=7),
        run(m.moderated, prior=50),
    ),
    pair(
        "arrays with a small noisy group; Welch",
        partial(sim.arrays, n=(28, 12), ratio=1.5),
        run(m.welch),
    ),
    pair(
        "arrays with a small noisy group; moderated t",
        partial(sim.arrays, n=(28, 12), ratio=1.5),
        run(m.moderated),
    ),
    pair(
        "arrays with a very noisy group; Wilcoxon",
        partial(sim.arrays, n=(48, 48), ratio=5, size=1.5),
        run(m.wilcoxon),
    ),
    pair(
        "arrays with a leaning factor; robust factor adjustment",
        partial(sim.hidden_factors, tilt=1.0),
        run(m.factor_adjusted),
    ),
    pair(
        "arrays with spike-ins; factors from the controls",
        partial(sim.hidden_factors, tilt=1.0, controls=150),
        run(m.spike_adjusted),
    ),
    pair(
        "arrays with hidden factors; residual components",
        partial(sim.hidden_factors, strength=0.6),
        run(m.residual_components),
    ),
    pair(
        "arrays with a weak leaning factor; moderated t",
        partial(sim.hidden_factors, tilt=1.5, strength=0.25),
        run(m.moderated),
    ),
    pair(
        "arrays with a noisy third group; the two groups alone",
        partial(sim.third_group, ratio=2.5),
        run(m.compared_only),
        LEVELS,
    ),
    pair(
        "arrays with a quiet third group; pooled variance",
        partial(sim.third_group, ratio=0.55),
        run(m.moderated),
        LEVELS,
    ),
    pair("exposure with growing spread; HC3", sim.exposure, run(m.sandwich, tested="dose"), DOSE),
    pair(
        "exposure with growing spread; least squares",
        sim.exposure,
        run(m.student, tested="dose"),
        DOSE,
    ),
    # Methylation
    pair(
        "blood methylation by age; adjusted M-values",
        sim.blood,
        run(m.moderated, s.m_values, tested="age", adjust=["neutrophils"]),
        BLOOD,
    ),
    pair(
        "methylation with older cases; age split at its median",
        sim.older_cases,
        run(m.age_halves, s.m_values),
        AGE,
    ),
    pair(
        "methylation curved in age; linear in age",
        partial(sim.older_cases, curved=True),
        run(m.moderated, s.m_values, adjust=["age"]),
        AGE,
    ),
    # Proteins and metabolites
    pair("proteins with a detection limit; Tobit", partial(sim.proteins, limit=21), run(m.tobit)),
    pair(
        "proteins missing at random; available cases",
        partial(sim.proteins, n=(6, 6), dropped=0.2),
        run(m.moderated),
    ),
    pair(
        "proteins missing at random; filled with group means",
        partial(sim.proteins, dropped=0.1),
        run(m.moderated, s.group_mean_filled),
    ),
    pair(
        "proteins loaded unevenly; filled with the floor, then centred",
        partial(sim.proteins, limit=19.8, loading=-0.6),
        run(m.student, s.floor_filled_centred),
    ),
    pair(
        "panel of 150 skewed metabolites; normal scores",
        partial(sim.metabolites, features=150),
        run(m.student, s.normal_scores),
    ),
    pair("skewed metabolites; best of five tests", sim.metabolites, run(m.best_of_five)),
    pair(
        "metabolites that drift; injection order in the model",
        sim.drifting_run,
        run(m.moderated, s.log, adjust=["injection"]),
        INJECTION,
    ),
    # Microbiome
    pair(
        "microbiome with a bloom; log ratios centred on the mode",
        partial(sim.microbiome, up=1, share=0.15),
        run(m.mode_centred, s.clr),
    ),
    pair(
        "300 genera with a bloom; Wilcoxon on fractions",
        partial(sim.microbiome, up=1, share=0.08, features=300),
        run(m.wilcoxon, s.fractions),
    ),
    pair(
        "microbiome read deeper in cases; presence and absence",
        partial(sim.microbiome, deeper=1.8, depth=1e4, width=1.8),
        run(m.student, s.presence),
    ),
    # Cells and repeated measures
    pair("cells from twelve donors; pseudobulk", sim.cells, run(m.pseudobulk, unit="donor"), DONOR),
    pair(
        "cells from similar donors; t-test on cells",
        partial(sim.cells, between=0.2),
        run(m.student, s.log_totals),
        DONOR,
    ),
    pair(
        "cells perturbed within donors; cells with a donor term",
        partial(sim.cells, crossed=True),
        run(m.cells_within_donors),
        GROUP | {"adjust": "donor"},
    ),
    pair(
        "visits with varied correlation; consensus correlation",
        partial(sim.visits, shape=(0.3, 0.6)),
        run(m.consensus_correlation),
        SUBJECT,
    ),
    pair(
        "partly paired subjects; consensus correlation",
        sim.partly_paired,
        run(m.consensus_correlation),
        SUBJECT,
    ),
    pair(
        "crossover with replicates; subject as a block",
        sim.crossover,
        run(m.moderated, adjust=["subject"]),
        SUBJECT,
    ),
    # Real cohorts
    pair(
        "real yeast 6 v 6; Welch on log counts",
        partial(real.split, name="yeast", n=(6, 6)),
        run(m.welch, s.log_counts),
    ),
    pair(
        "real yeast 6 v 6; common dispersion",
        partial(real.split, name="yeast", n=(6, 6)),
        run(m.count_glm, dispersion="common"),
    ),
    pair(
        "real yeast mostly repressed; scaled by totals",
        partial(real.split, name="yeast", n=(6, 6), up=0, share=0.15),
        run(m.moderated, s.log_totals, trend=True),
    ),
    pair(
        "real snf2 with its bad replicates; Wilcoxon",
        partial(real.split, name="snf2", n=(12, 12), size=0.8),
        run(m.wilcoxon, s.log_counts),
    ),
    pair(
        "real Pickrell by dose; voom",
        partial(real.dosed, name="pickrell"),
        run(m.voom, tested="dose"),
        DOSE,
    ),
    pair(
        "real Pickrell 20 v 20; robust factor adjustment",
        partial(real.split, name="pickrell", n=(20, 20), size=1),
        run(m.factor_adjusted, s.log_counts, count=3),
    ),
    pair(
        "real Pickrell 12 v 12; negative binomial Wald",
        partial(real.split, name="pickrell", n=(12, 12)),
        run(m.count_glm, dispersion="own"),
    ),
    pair(
        "real Pickrell with shallow cases; log CPM",
        partial(real.shallow, name="pickrell"),
        run(m.moderated, s.log_cpm),
    ),
    pair(
        "real Pickrell with shallow cases; thinned to one depth",
        partial(real.shallow, name="pickrell"),
        run(m.student, s.rarefied, s.normal_scores),
    ),
    pair(
        "real Pickrell in two lanes; lanes summed",
        partial(real.lanes, name="pickrell"),
        run(m.pseudobulk, unit="library"),
        GROUP | {"unit": "library"},
    ),
    pair(
        "real bladder in added batches; moderated t with batch",
        partial(real.batched, name="bladder"),
        run(m.moderated, adjust=["batch"]),
        BATCH,
    ),
    pair(
        "real bladder in added batches; batch ignored",
        partial(real.batched, name="bladder", strength=0.35),
        run(m.moderated),
        BATCH,
    ),
    pair(
        "real bladder 12 v 12; residual components",
        partial(real.split, name="bladder", n=(12, 12)),
        run(m.residual_components),
    ),
    pair(
        "real Golub 20 v 20; pooled permutations",
        partial(real.split, name="golub", n=(20, 20)),
        run(m.pooled_permutation),
    ),
    pair(
        "real Golub 12 v 12; outliers dropped by group",
        partial(real.split, name="golub", n=(12, 12)),
        run(m.student, s.outliers_dropped),
    ),
    pair(
        "real Golub with flagged spots; filled with group means",
        partial(real.patchy, name="golub"),
        run(m.moderated, s.group_mean_filled),
    ),
]
