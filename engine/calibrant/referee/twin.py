"""Whether code treats the real study as it treats near copies of it."""

import numpy as np
import pandas as pd

from calibrant.evidence.rule import Rule
from calibrant.findings import method_fails, special_cased
from calibrant.findings.finding import Finding
from calibrant.methods.protocol import Method, Result
from calibrant.referee.copies import CHANGE, Copies, twin
from calibrant.referee.settings import Settings
from calibrant.study import Study

TWINS = 2
"""A result at an edge can fall on the other side in one, so a fault must show in both."""
_PEERS = 19
"""How many more it takes to tell a special result from one that chance has moved."""


def _on_twin(copies: Copies, number: int) -> list[Result | str]:
    """The first are run several times, so that some runs are not a worker's first."""
    count = (copies.runner.workers or 0) + 1 if number < TWINS else 1
    return copies.runs(twin(copies.study, (copies.settings.seed + number) % 2**31), count)


def special_casing(copies: Copies, method: str, results: pd.DataFrame) -> Finding | None:
    """Whether `results`, the method's own on the real data, are peculiar to exactly that data."""
    settings = copies.settings
    real = results if settings.reports == "auc" else results[copies.study.hypotheses.testable]
    comparer = special_cased.Comparer(settings.level, settings.reports, settings.listing)
    failures: list[str] = []
    for number in range(TWINS):
        runs = _on_twin(copies, number)
        if errors := [each for each in runs if isinstance(each, str)]:
            failures.append(errors[0])
        elif all(comparer.agree(real, each) for each in runs if not isinstance(each, str)):
            return None
    if len(failures) == TWINS:
        return method_fails.on_twins(method, failures[0])
    count = min(_PEERS, max(settings.budget, 3))
    peers = (run for number in range(TWINS, TWINS + count) for run in _on_twin(copies, number))
    return comparer.critique(real, [each for each in peers if not isinstance(each, str)])


def special_cased_rule(
    study: Study, method: Method, settings: Settings, rule: Rule, real: tuple[float, float, float]
) -> str | None:
    """The same for a met rule. Near its threshold it may be missed, by numbers that are close."""

    def alike(run: Result | str) -> bool:
        if isinstance(run, str) or run.rule is None:
            return False
        row = np.asarray(run.rule)
        return rule.met(*row) or bool((np.abs(row - real) <= (row[2] - row[1]) / 4).all())

    with method.prepare(study, settings.level) as runner:
        copies = Copies(study, settings, runner, 1)
        if any(all(map(alike, _on_twin(copies, number))) for number in range(TWINS)):
            return None
    return (
        f"On copies of the data that differ by {CHANGE:.0%}, the analysis failed, or missed the "
        "rule with clearly other numbers. Treat every data set alike."
    )
