"""The method makes more errors than it claims, and no more specific cause was shown.

On draws of the user's own data with known truth, the error rate is above 1.5 times the nominal
one, while a known-sound method holds it or does clearly better. If only the null that keeps the
labels shows it, the cause is tied to the real groups: their depth or their variance.

Fix: normalise for depth and composition, model the variation between units, and allow for unequal
variances in groups of unequal size.
"""

import jax.numpy as jnp
import numpy as np

from calibrant.core.gate import TOLERANCE
from calibrant.findings.finding import Fault, Finding, Remedy
from calibrant.findings.inflation import Inflation, reference_for
from calibrant.methods import built_in
from calibrant.methods.protocol import Draws
from calibrant.nulls.replace import RELABELLED
from calibrant.study import Study
from calibrant.study.units import units_of

FAULT = Fault("inflated-error", "REVISE", turn=99)

_RANKS_SUFFICE = 15
"""From this many samples per group, a rank test has the power for a list."""


def _normalises(inflation: Inflation) -> bool:
    """Whether it is unmoved when each group's counts are scaled up. Sparse draws cannot be."""
    if inflation.study.sparse:
        return True

    factor = np.ceil(3 * 2.0 ** (inflation.study.design.threshold or 0))

    def scaled(draws: Draws) -> Draws:
        return draws._replace(y=jnp.asarray(draws.y) * (1 + (factor - 1) * draws.x[:, :, None]))

    _, *results = inflation.rerun(scaled)
    before, after = (np.mean(np.asarray(each.log_p) <= np.log(0.05)) for each in results)
    tested = np.mean(~np.isnan(np.asarray(results[0].log_p)))
    return bool(after - before < 0.25 * tested)


def _tests_few_reads(inflation: Inflation) -> bool:
    """Whether a good part of what it tests has next to no reads."""
    study = inflation.study
    if not study.hypotheses.names.equals(study.data.index):
        return False
    by_part = inflation.real["pvalue"].notna().to_numpy().reshape(-1, len(study.varying))
    tested = by_part.any(axis=0)[study.varying]
    totals = study.sparse.counts.sum(axis=0)[study.varying] if study.sparse else study.y.sum(axis=0)
    return bool(tested.any() and np.mean(totals[tested] < 10 * len(units_of(study))) > 0.05)


def _suffices(method: str, study: Study) -> bool:
    """Whether this test of two groups, which sees no covariates, answers the design's question."""
    design = study.design
    return len(design.columns) == 1 and not built_in()[method].misfit_to(design.questions)


def _tied_to_groups(inflation: Inflation) -> tuple[str, str, str] | None:
    study = inflation.study
    assert study.design.levels
    levels = study.design.levels
    groups = [study.compared & (study.x == level) for level in range(len(levels))]
    noise, sizes = np.r_[1, inflation.noise_ratio], np.sum(groups, axis=1)
    noisy, large = int(noise.argmax()), int(sizes.argmax())
    ratio = noise[noisy] / noise[large] if len(noise) == len(levels) else 1
    if ratio > 1.5 and sizes[noisy] < sizes[large] and inflation.method != "welch":
        return (
            f" The group '{levels[noisy]}' has {ratio:.1f} times the variance of the larger group "
            f"'{levels[large]}'.",
            "Do not pool the groups' variances",
            "welch" if _suffices("welch", study) else "reference",
        )
    if study.kind != "counts":
        return None
    depths, cause = [study.depth[group].mean() for group in groups], ""
    if max(depths) > 1.2 * min(depths):
        cause = (
            f" The group '{levels[int(np.argmin(depths))]}' has only "
            f"{min(depths) / max(depths):.0%} of the depth of '{levels[int(np.argmax(depths))]}'."
        )
        if not _normalises(inflation):
            return cause, "Normalise for library size", inflation.sound_method
    allow = "for how the groups differ in composition and variance"
    return (
        cause or " Only draws that keep the real groups show it.",
        f"Leave out features with few reads, and allow {allow}"
        if _tests_few_reads(inflation)
        else f"Allow {allow}",
        "reference",
    )


def _cause(inflation: Inflation) -> tuple[str, str, str]:
    """What the evidence points to, the fix, and a built-in method that applies it."""
    study, sound = inflation.study, inflation.sound_method
    tied = inflation.null != RELABELLED and inflation.per_test.get(RELABELLED, 0) <= TOLERANCE
    groups = study.design.levels and not study.design.interaction  # whose levels are no groups
    if tied and groups and (found := _tied_to_groups(inflation)):
        return found
    if tied and study.design.event:
        cause = " Only draws that keep this study's own times and events show it."
        return cause, "Use a robust variance, or a permutation test", "reference"
    if tied and not study.design.levels:
        cause = f" Only draws that keep the real values of '{study.design.test}' show it."
        return cause, "Allow for a variance that changes along them", "reference"
    if inflation.claim in ("fdr", "fwer") and max(inflation.per_test.values()) <= TOLERANCE:
        fix = "Use a test that outliers and small counts cannot sway"
        ranks = study.design.levels and _suffices("wilcoxon", study)
        ranks = ranks and np.bincount(study.x[study.compared].astype(int)).min() >= _RANKS_SUFFICE
        ranks = ranks and inflation.method != "wilcoxon"
        return " The excess lies in its smallest p-values.", fix, "wilcoxon" if ranks else sound
    if study.kind == "counts" and study.design.levels and not _normalises(inflation):
        return "", "Normalise for library size", sound
    return "", "Its p-values are too small for how much the units vary. Use another test", sound


def explain(inflation: Inflation) -> Finding:
    cause, fix, method = _cause(inflation)
    if inflation.study.sets and method != inflation.sound_method:
        method = reference_for(inflation.study)
    if method == inflation.method:
        return FAULT(inflation.statement + cause, f"{fix}.")
    return FAULT(
        inflation.statement + cause, f"{fix}: try --method {method}.", Remedy(method=method)
    )
