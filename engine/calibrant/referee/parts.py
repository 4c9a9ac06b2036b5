"""One question, checked separately in several parts of a study, and summed up as one verdict."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import pandas as pd

from calibrant.claims import CLAIMS
from calibrant.claims.outcome import OUTCOME
from calibrant.core.gate import Gate
from calibrant.referee.stream import Scenario
from calibrant.referee.verdict import Check, Decision, Summary, Verdict

APART = "Each verdict is about its own list, and not about the lists taken together."


def _decision(parts: Mapping[str, Verdict], skipped: Mapping[str, str]) -> Decision:
    """CERTIFY only if every part is certified."""
    decisions = {each.verdict for each in parts.values()}
    if "REVISE" in decisions:
        return "REVISE"
    return "CERTIFY" if decisions == {"CERTIFY"} and not skipped else "ESCALATE"


def _stacked(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """By part and feature. A part's own parts, such as its contrasts, are named after it."""
    table = pd.concat(tables, names=["part"])
    if table.index.nlevels == 2:
        return table
    parts = [f"{outer}: {inner}" for outer, inner, _ in table.index]
    index = pd.MultiIndex.from_arrays([parts, table.index.get_level_values(2)])
    return table.set_axis(index.set_names(["part", "feature"]))


def pooled(parts: Collection[Verdict]) -> tuple[Check, ...]:
    """The claimed rate of all the parts' lists together, in each null. It is only reported.

    The parts' first replicates are taken side by side, so it ignores that their errors correlate.
    """
    settings = next(iter(parts)).settings
    nulls = set.intersection(*(set(each.outcomes) for each in parts))
    checks, risks = [], (settings.own_risk, settings.own_risk)
    for null in sorted(nulls) if settings.reports in ("list", "pvalues") else ():
        seen = [each.outcomes[null] for each in parts]
        total = np.zeros(min(map(len, seen)), OUTCOME)
        for name, each in product(OUTCOME.names or (), seen):
            total[name] += each[name][: len(total)]
        gate = Gate(
            CLAIMS[settings.claim].loss, Scenario(null, "matched"), False, settings.level, risks
        )
        if len(total):
            gate.add(total)
            checks.append(Check.of(gate))
    return tuple(checks)


@dataclass(frozen=True, repr=False)
class Parts(Verdict):
    """A `Verdict` that has `parts`: one per level of `by`, or per contrast of a factor."""

    @property
    def verdicts(self) -> Mapping[str, Verdict]:
        """Another name for `parts`."""
        return self.parts

    @classmethod
    def of(
        cls,
        parts: Mapping[str, Verdict],
        skipped: Mapping[str, str],
        study: Summary,
        together: tuple[Check, ...] = (),
    ) -> "Parts":
        """The verdict on the whole `study`, from those of its parts. There must be at least one.

        `together` holds the rates of all their lists as one.
        """
        every = list(parts.values())
        reasons = [f"{name}: {each.verdict}. {each.reason}" for name, each in parts.items()]
        reasons += [f"{name}: ESCALATE. {why}" for name, why in skipped.items()]
        counts = [each.discoveries for each in every if each.discoveries is not None]
        tables = {name: each.results for name, each in parts.items() if each.results is not None}
        assumed = dict.fromkeys(line for each in every for line in each.assumptions)
        checks = (
            replace(check, part=": ".join(filter(None, [name, check.part])))
            for name, each in parts.items()
            for check in each.checks
        )
        return cls(
            verdict=_decision(parts, skipped),
            reason="\n".join(reasons),
            discoveries=sum(counts) if counts else None,
            replicates=sum(each.replicates for each in every),
            checks=(*checks, *together),
            findings=tuple(finding for each in every for finding in each.findings),
            curves=(),
            reference=(),
            nulls=tuple(f"{name}: {line}" for name, each in parts.items() for line in each.nulls),
            assumptions=(*assumed, APART),
            study=study,
            method=every[0].method,
            settings=every[0].settings,
            device=every[0].device,
            versions=every[0].versions,
            seconds=sum(each.seconds for each in every),
            results=_stacked(tables) if tables else None,
            parts=dict(parts),
            skipped=dict(skipped),
        )
