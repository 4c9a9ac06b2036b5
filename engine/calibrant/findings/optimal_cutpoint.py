"""The method splits each feature where survival differs most, and reports that split's p-value.

Each cut-point is another try for chance, so a log-rank test at the best one is far too often
significant, and its hazard ratio is too large. The cause is shown twice over. The null p-values are
those of the best of several tests. And they stay as they are when a feature's highest value is
raised further, so the method looks only at which side of a cut each sample is on.

Fix: test the feature as a number, in a Cox model. If groups are needed, fix the cut before looking
at the outcome, or correct the smallest p-value for the search by permutation.
"""

import jax
import numpy as np

from calibrant.claims.outcome import THRESHOLDS
from calibrant.findings.finding import Fault, Finding, Remedy
from calibrant.findings.inflation import Inflation, percent
from calibrant.methods.protocol import Draws
from calibrant.study.logs import shifted, to_logs
from calibrant.study.residuals import evenly

FAULT = Fault("optimal-cutpoint", "REVISE", turn=65)

_CHANGED = 16
"""So few features are changed that no sample's normalisation is."""


def _looks_at_sides(inflation: Inflation) -> bool:
    study = inflation.study
    tested = inflation.real["pvalue"].notna().to_numpy()[study.varying]
    chosen = np.isin(np.arange(len(tested)), evenly(np.flatnonzero(tested), _CHANGED))

    def raised(y: jax.Array) -> np.ndarray:
        logs = to_logs(study, np.asarray(y))
        highest = (logs == np.fmax.reduce(logs)) & chosen
        return shifted(study, np.asarray(y), highest * 3 * np.nanstd(logs, axis=0))

    def changed(draws: Draws) -> Draws:
        assert isinstance(draws.y, jax.Array)
        return draws._replace(y=jax.device_put(np.stack(list(map(raised, draws.y)))))

    _, before, after = inflation.rerun(changed)
    gaps = np.abs(np.asarray(before.log_p) - np.asarray(after.log_p))[:, chosen]
    gaps = gaps[np.isfinite(gaps)]
    return bool(len(gaps) and np.mean(gaps < 1e-3) > 0.4)


def explain(inflation: Inflation) -> Finding | None:
    study = inflation.study
    over_half, near_one = 1 - np.interp([0.5, 0.8], THRESHOLDS, inflation.distribution)
    # One test, however biased or inflated, leaves over a third of its large p-values near 1.
    searched = near_one <= over_half / 4
    if not (study.design.event and searched) or study.sparse or not _looks_at_sides(inflation):
        return None
    return FAULT(
        f"{inflation.statement} It splits the samples by each feature, and its null p-values are "
        f"those of the best of several splits: only {percent(max(over_half, 0))} lie above 0.5.",
        "Test each feature as a number: try --method cox. Or choose the cut before looking at the "
        "outcome, or correct for the search by permutation.",
        Remedy(method="cox"),
    )
