"""The method's result on the real data: the only result that a certificate is about."""

from typing import NamedTuple

import jax
import numpy as np
import pandas as pd

from calibrant.methods.protocol import Result, Runner
from calibrant.referee.delivered import delivered
from calibrant.referee.settings import Settings
from calibrant.referee.stream import real_draws
from calibrant.study import Study


class Observed(NamedTuple):
    table: pd.DataFrame
    discoveries: int | None
    """None for a classifier, whose table holds its AUC alone."""


def observe(study: Study, settings: Settings, runner: Runner, size: int) -> Observed | str:
    """The result, or the text of the method's failure."""
    batch = runner(real_draws(study, settings, 1 if runner.workers else size))
    if error := next(filter(None, batch.errors), None):
        return error
    result: Result = jax.tree.map(lambda field: np.asarray(field)[0], batch.result)
    if result.rule is not None:
        return "It returned one row, 'rule', and this claim is not about a decision rule."
    if settings.reports == "auc":
        if result.auc is None:
            return "It returned a table, and a claim about an AUC needs one number."
        row = {"estimate": float(result.auc), "pvalue": np.nan, "padj": np.nan}
        return Observed(pd.DataFrame(row, pd.Index(["auc"], name="feature")), None)
    if result.auc is not None:
        return "It returned one number. If that is an AUC, add --claim auc."
    if (np.exp(np.asarray(result.log_p, np.float64)) > 1 + 1e-6).any():
        return "It returned p-values outside [0, 1]."
    hypotheses = study.hypotheses
    columns = delivered(result, settings, hypotheses.lists)
    if settings.reports == "intervals" and "ci_low" not in columns:
        return "It returned no confidence intervals: the columns ci_low and ci_high."
    called = columns.pop("called")
    tested = hypotheses.index[hypotheses.testable]
    table = pd.DataFrame(columns, tested, dtype=float).reindex(hypotheses.index)
    if result.called is not None:
        table["called"] = table.index.isin(tested[result.called])
    return Observed(table, int(np.sum(called)))
