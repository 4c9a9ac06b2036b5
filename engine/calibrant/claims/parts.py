"""Scoring one result that holds several parts: all of them together, and each alone."""

from typing import Any

import jax
import numpy as np

from calibrant.claims.outcome import OUTCOME, Reports, listed, score
from calibrant.core.cache import Outcomes
from calibrant.core.gate import ErrorRate
from calibrant.device import batch_program, over_rows
from calibrant.evidence.multiplicity import Correction
from calibrant.methods.protocol import Batch, Result
from calibrant.study.hypotheses import Hypotheses


def outcome_type(hypotheses: Hypotheses) -> np.dtype[Any]:
    """With several parts, an outcome also holds that of each."""
    count = len(hypotheses.parts)
    return np.dtype([*OUTCOME.descr, ("parts", OUTCOME, (count,))]) if count else OUTCOME


def in_part(rate: ErrorRate, hypotheses: Hypotheses, part: str) -> ErrorRate:
    """The same rate, of one part's rows alone."""
    at = hypotheses.parts.index(part)
    words = f"{rate.words} in '{part}'"
    return ErrorRate(
        rate.name, words, lambda seen: rate.of(seen["parts"][:, at]), rate.limits, part
    )


def _split(batch: Any, count: int) -> Any:
    """Each replicate becomes `count` consecutive ones."""
    return jax.tree.map(lambda each: each.reshape(len(each) * count, -1), batch)


@batch_program(2, 3)
def _lists(results: Result, level: float, correction: Correction, count: int) -> jax.Array:
    called = over_rows(lambda each: listed(each, level, correction), _split(results, count))
    return called.reshape(results.log_p.shape)


def score_by_part(
    hypotheses: Hypotheses,
    batch: Batch,
    effects: jax.Array,
    level: float,
    correction: Correction,
    reports: Reports = "list",
    *,
    strong: bool = False,
) -> Outcomes:
    """As `score`, with outcomes of `outcome_type`."""
    result, count, terms = batch.result, len(hypotheses.parts), (level, correction, reports)
    if not count:
        return score(batch, effects, *terms, strong=strong)
    if reports == "list" and result.called is None and result.padj is None:
        result = result._replace(called=_lists(result, level, correction, hypotheses.lists))
    seen = np.zeros(len(effects), outcome_type(hypotheses))
    seen[list(OUTCOME.names or ())] = score(
        batch._replace(result=result), effects, *terms, strong=strong
    )
    each = Batch(_split(result, count), tuple(e for e in batch.errors for _ in range(count)))
    seen["parts"] = score(each, _split(effects, count), *terms, strong=strong).reshape(-1, count)
    return seen
