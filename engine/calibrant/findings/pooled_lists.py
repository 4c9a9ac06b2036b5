"""The method adjusts each contrast alone, and the lists are then read as one.

Each list keeps its own error rate. But a contrast with no effects still gives a list now and then,
all of it false, and the chances add up over the contrasts. Where effects are many, their true
discoveries outweigh these and the pooled FDR holds; where they are few, it does not. The cause is
shown by the result itself: the p-values are sound, and the list is that of one correction for each
contrast.

Fix: adjust the p-values of all the contrasts together, as limma's decideTests does with
method="global". If each list is reported on its own, check each with --levels.
"""

import numpy as np
from numpy.typing import NDArray

from calibrant.claims import CLAIMS
from calibrant.core.gate import TOLERANCE
from calibrant.evidence.multiplicity import adjust
from calibrant.findings.finding import Fault, Finding, Remedy
from calibrant.findings.inflation import Inflation

FAULT = Fault("pooled-lists", "REVISE", turn=28)


def _misses(inflation: Inflation, p: NDArray[np.float64], own: NDArray[np.generic]) -> list[float]:
    """How far its adjusted p-values, or its list, are from separate corrections and from one."""
    correction = CLAIMS[inflation.claim].correction
    parts = np.split(p, len(inflation.study.design.contrast))
    rivals = np.concatenate([adjust(part, correction) for part in parts]), adjust(p, correction)
    if own.dtype == bool:
        return [np.sum((rival <= inflation.level) != own) for rival in rivals]
    return [np.nansum(np.abs(rival - own)) for rival in rivals]


def explain(inflation: Inflation) -> Finding | None:
    study, correction = inflation.study, CLAIMS[inflation.claim].correction
    count = len(study.design.contrast)
    if count < 2 or correction == "none" or max(inflation.per_test.values()) > TOLERANCE:
        return None
    real, drawn = inflation.real[study.hypotheses.testable], inflation.rerun(lambda same: same)[1]
    name = "padj" if drawn.called is None else "called"
    if getattr(drawn, name) is None or name not in real:
        return None
    p = np.vstack([real["pvalue"], np.exp(np.asarray(drawn.log_p, np.float64)).clip(max=1)])
    own = np.vstack([real[name], np.asarray(getattr(drawn, name))])
    runs = zip(np.where(np.isnan(own), np.nan, p), own, strict=True)
    separate, together = np.sum([_misses(inflation, *run) for run in runs], axis=0)
    if not separate < together / 4:
        return None
    return FAULT(
        f"{inflation.statement} Its p-values look sound, but it adjusts each of the {count} "
        "contrasts alone, so their chances of a false list add up.",
        "Adjust the p-values of all the contrasts together. If each list is reported on its own, "
        "check each with --levels.",
        Remedy(correction=correction),
    )
