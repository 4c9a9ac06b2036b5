"""The p-values are sound, but the list does not allow for how many were tested.

Of 20,000 null features, 1,000 have p below 0.05. Features that a filter on the labels drops were
tested too, and belong to the family.

Fix: adjust over all tested features, by Benjamini-Hochberg for an FDR or by Holm for an FWER.
"""

import jax
import numpy as np

from calibrant.claims import CLAIMS
from calibrant.core.gate import TOLERANCE
from calibrant.evidence.multiplicity import adjust
from calibrant.findings.finding import Fault, Finding, Remedy
from calibrant.findings.inflation import Inflation
from calibrant.methods.protocol import Draws
from calibrant.nulls.relabel import blocks_of, shuffle
from calibrant.study.units import units_of

FAULT = Fault("uncorrected-multiplicity", "REVISE", turn=30)


def _filters_by_labels(inflation: Inflation) -> bool:
    """Whether it leaves out many features, and other ones when the labels are shuffled."""
    study = inflation.study
    # With a threshold, no correction mends a filter on the estimate.
    tested = inflation.real["pvalue"].notna().to_numpy()[study.hypotheses.testable]
    if study.design.threshold or tested.mean() > 0.8:
        return False

    def shuffled(draws: Draws) -> Draws:
        units = units_of(study)
        x = units.x[np.asarray(shuffle(jax.random.key(0), blocks_of(units)))][units.of_sample]
        return draws._replace(x=jax.device_put(np.broadcast_to(x, draws.x.shape)))

    before, after = (~np.isnan(np.asarray(each.log_p)[0]) for each in inflation.rerun(shuffled)[1:])
    return bool(np.sum(before & after) < 0.6 * np.sum(before | after))


def _lists_its_rows(inflation: Inflation) -> Finding | None:
    """A table that was cut at a looser level than the claim's."""
    real = inflation.real.dropna(subset="pvalue")
    loosest = real["padj"].max()
    if "called" not in real or not real["called"].all() or not loosest > inflation.level:
        return None
    return FAULT(
        f"{inflation.statement} Its table holds only its hits, so every row counts as a discovery, "
        f"and their adjusted p-values reach {loosest:.2g}.",
        "Write all the features that were tested, or only those of the list. If the list is meant "
        "for a looser level, give that with --level.",
    )


def explain(inflation: Inflation) -> Finding | None:
    correction, listed = CLAIMS[inflation.claim].correction, inflation.listed
    if correction != "none" and (finding := _lists_its_rows(inflation)):
        return finding
    if correction != "none" and _filters_by_labels(inflation):
        return FAULT(
            f"{inflation.statement} It reports only the features that pass a filter on the "
            "labels, such as a fold change, and does not allow for the others.",
            "Return a p-value for every feature that the filter looks at, adjust over all of them, "
            "and apply the filter afterwards, in the column `called`.",
        )
    if correction == "none" or max(inflation.per_test.values()) > TOLERANCE:
        return None
    corrected = (adjust(inflation.real["pvalue"].to_numpy(), correction) <= inflation.level).sum()
    if listed <= 1.1 * corrected:
        return None
    name = "Holm" if correction == "holm" else "Benjamini-Hochberg"
    return FAULT(
        f"{inflation.statement} Its p-values look sound, but it lists {listed:,} features where "
        f"{name}'s correction would keep {corrected:,}.",
        f"Adjust the p-values by {name} over all tested features, and list by the adjusted ones.",
        Remedy(correction=correction),
    )
