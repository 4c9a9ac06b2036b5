"""One question, checked separately in several parts of a study, and summed up as one verdict."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import pandas as pd

from calibrant.referee.verdict import Decision, Summary, Verdict

APART = "Each verdict is about its own list, and not about the lists taken together."


def _decision(parts: Mapping[str, Verdict], skipped: Mapping[str, str]) -> Decision:
    """CERTIFY only if every part is certified."""
    decisions = {each.verdict for each in parts.values()}
    if "REVISE" in decisions:
        return "REVISE"
    return "CERTIFY" if decisions == {"CERTIFY"} and not skipped else "ESCALATE"


@dataclass(frozen=True, repr=False)
class Parts(Verdict):
    """A `Verdict` that has `parts`: one per level of `by`, or per contrast of a factor."""

    @property
    def verdicts(self) -> Mapping[str, Verdict]:
        """Another name for `parts`."""
        return self.parts

    @classmethod
    def of(
        cls, parts: Mapping[str, Verdict], skipped: Mapping[str, str], study: Summary
    ) -> "Parts":
        """The verdict on the whole `study`, from those of its parts. There must be at least one."""
        every = list(parts.values())
        reasons = [f"{name}: {each.verdict}. {each.reason}" for name, each in parts.items()]
        reasons += [f"{name}: ESCALATE. {why}" for name, why in skipped.items()]
        counts = [each.discoveries for each in every if each.discoveries is not None]
        tables = {name: each.results for name, each in parts.items() if each.results is not None}
        assumed = dict.fromkeys(line for each in every for line in each.assumptions)
        return cls(
            verdict=_decision(parts, skipped),
            reason="\n".join(reasons),
            discoveries=sum(counts) if counts else None,
            replicates=sum(each.replicates for each in every),
            checks=tuple(
                replace(check, part=name) for name, each in parts.items() for check in each.checks
            ),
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
            results=pd.concat(tables, names=["part"]) if tables else None,
            parts=dict(parts),
            skipped=dict(skipped),
        )
