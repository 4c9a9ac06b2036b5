"""The method makes more errors than it claims, and no more specific cause was shown.

On draws of the user's own data with known truth, the error rate is above 1.5 times the nominal
one, while a known-sound method holds it or does clearly better. If only the null that keeps the
labels shows it, the cause is tied to the real groups: their depth or their variance.

Fix: normalise for depth and composition, model the variation between units, and allow for unequal
variances in groups of unequal size.
"""

import numpy as np

from calibrant.claims.claim import TOLERANCE
from calibrant.findings.finding import Fault, Finding, Remedy
from calibrant.findings.inflation import Inflation
from calibrant.nulls.replace import RELABELLED

FAULT = Fault("inflated-error", "REVISE", turn=99)

_RANKS_SUFFICE = 15
"""From this many samples per group, a rank test has the power for a list."""


def _cause(inflation: Inflation) -> tuple[str, str, str]:
    """What the evidence points to, the fix, and a built-in method that applies it."""
    study, sound = inflation.study, inflation.sound_method
    tied = inflation.null != RELABELLED and inflation.per_test.get(RELABELLED, 0) <= TOLERANCE
    if tied and study.design.levels:
        groups = [study.compared & (study.x == level) for level in (0, 1)]
        noisier = int(inflation.noise_ratio > 1)
        ratio = max(inflation.noise_ratio, 1 / inflation.noise_ratio)
        if ratio > 1.5 and groups[noisier].sum() < groups[1 - noisier].sum():
            return (
                f" The smaller group, '{study.design.levels[noisier]}', has {ratio:.1f} times the "
                "variance of the larger.",
                "Do not pool the two groups' variances",
                "welch",
            )
        depths = [study.depth[group].mean() for group in groups]
        if study.kind == "counts" and max(depths) > 1.2 * min(depths):
            return (
                f" The group '{study.design.levels[int(np.argmin(depths))]}' has only "
                f"{min(depths) / max(depths):.0%} of the other's depth.",
                "Normalise for library size, and leave out features with few reads",
                "reference" if inflation.method == sound else sound,
            )
        if study.kind == "counts":
            return (
                " Only draws that keep the real groups show it.",
                "Leave out features with few reads, and allow for how the groups differ in "
                "composition and variance",
                "reference",
            )
    if inflation.claim in ("fdr", "fwer") and max(inflation.per_test.values()) <= TOLERANCE:
        fix = "Use a test that outliers and small counts cannot sway"
        ranks = study.design.levels and len(study.design.columns) == 1
        ranks = ranks and np.bincount(study.x[study.compared].astype(int)).min() >= _RANKS_SUFFICE
        return " The excess lies in its smallest p-values.", fix, "wilcoxon" if ranks else sound
    return "", "Use a test that normalises the data and models how the samples vary", sound


def explain(inflation: Inflation) -> Finding:
    cause, fix, method = _cause(inflation)
    if method == inflation.method:
        return FAULT(inflation.statement + cause, f"{fix}.")
    return FAULT(
        inflation.statement + cause, f"{fix}: try --method {method}.", Remedy(method=method)
    )
