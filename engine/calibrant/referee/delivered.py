"""One run's result, as a user would read it."""

from typing import Any

import numpy as np

from calibrant.claims.outcome import as_delivered
from calibrant.evidence.multiplicity import adjust
from calibrant.methods.protocol import Result
from calibrant.referee.settings import Settings


def delivered(result: Result, settings: Settings, lists: int = 1) -> dict[str, Any]:
    """By testable hypothesis: estimate, pvalue, padj, called, and any interval that is judged.

    The result holds this many `lists`, each of which is adjusted on its own.
    """
    judged = as_delivered(result, settings.level, settings.reports)
    p = np.minimum(np.exp(np.asarray(result.log_p, np.float64)), 1)
    listing = settings.reports == "list"
    family = p if result.kept is None else np.where(result.kept, p, np.nan)
    correction = settings.listing if listing else settings.correction or "bh"
    padj = result.padj
    if padj is None:
        padj = np.concatenate([adjust(each, correction) for each in np.split(family, lists)])
    called = (padj if listing else p) <= settings.level if judged.called is None else judged.called
    columns = {"estimate": result.estimate, "pvalue": p, "padj": padj, "called": called}
    if judged.ci_low is not None and judged.ci_high is not None:
        columns |= {"ci_low": judged.ci_low, "ci_high": judged.ci_high}
    return {name: np.asarray(column) for name, column in columns.items()}
