"""The method's result on the real data: the only result that a certificate is about."""

from typing import NamedTuple

import jax
import numpy as np
import pandas as pd

from calibrant.claims.outcome import as_delivered
from calibrant.evidence.multiplicity import adjust
from calibrant.methods.protocol import Result, Runner
from calibrant.referee.stream import Stream


class Observed(NamedTuple):
    table: pd.DataFrame
    discoveries: int


def observe(stream: Stream, runner: Runner) -> Observed | str:
    """The result, or the text of the method's failure."""
    study, settings = stream.study, stream.settings
    batch = runner(stream.real(runner))
    if error := next(filter(None, batch.errors), None):
        return error
    result: Result = jax.tree.map(lambda field: np.asarray(field)[0], batch.result)
    p = np.exp(np.asarray(result.log_p, np.float64))
    if np.isnan(p).all():
        return "It returned no p-value for any feature."
    if np.nanmax(p) > 1 + 1e-6:
        return "It returned p-values outside [0, 1]."
    p = np.minimum(p, 1)
    family = p if result.kept is None else np.where(result.kept, p, np.nan)
    correction = settings.listing if settings.lists else settings.correction or "bh"
    padj = adjust(family, correction) if result.padj is None else result.padj
    columns = {"estimate": np.asarray(result.estimate, np.float64), "pvalue": p, "padj": padj}
    table = pd.DataFrame(columns, index=study.data.index[study.varying]).reindex(study.data.index)
    if result.called is not None:
        table["called"] = table.index.isin(study.data.index[study.varying][result.called])
    called = as_delivered(result, settings.level, settings.lists).called
    if called is None:
        called = (padj if settings.lists else p) <= settings.level
    return Observed(table.rename_axis("feature"), int(np.sum(called)))
