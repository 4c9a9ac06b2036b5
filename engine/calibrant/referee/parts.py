"""One question, asked in several parts of a study."""

from dataclasses import dataclass

import pandas as pd

from calibrant.findings.finding import Finding
from calibrant.referee.verdict import Decision, Verdict


@dataclass(frozen=True)
class Parts:
    """A verdict per level of `by`, or per contrast of a factor. Each is about its own list."""

    verdicts: dict[str, Verdict]
    skipped: dict[str, str]
    """The parts in which the question cannot be asked, and why."""

    @property
    def verdict(self) -> Decision:
        """CERTIFY only if every part is certified."""
        decisions = {each.verdict for each in self.verdicts.values()}
        if "REVISE" in decisions:
            return "REVISE"
        return "CERTIFY" if decisions == {"CERTIFY"} and not self.skipped else "ESCALATE"

    @property
    def reason(self) -> str:
        """A line for each part."""
        rows = self.table.itertuples()
        return "\n".join(f"{row.Index}: {row.verdict}. {row.reason}" for row in rows)

    @property
    def findings(self) -> tuple[Finding, ...]:
        return tuple(finding for each in self.verdicts.values() for finding in each.findings)

    @property
    def codes(self) -> str:
        return ", ".join(dict.fromkeys(finding.code for finding in self.findings))

    @property
    def discoveries(self) -> int | None:
        """Over all the lists."""
        counts = self.table["discoveries"].dropna()
        return int(counts.sum()) if len(counts) else None

    @property
    def results(self) -> pd.DataFrame | None:
        """The tables of the parts in which the method ran, by part and feature."""
        tables = {name: v.results for name, v in self.verdicts.items() if v.results is not None}
        return pd.concat(tables, names=["part"]) if tables else None

    @property
    def table(self) -> pd.DataFrame:
        rows = {
            name: (each.verdict, each.codes, each.discoveries, each.reason)
            for name, each in self.verdicts.items()
        } | {name: ("ESCALATE", "", None, why) for name, why in self.skipped.items()}
        columns = ["verdict", "finding", "discoveries", "reason"]
        table = pd.DataFrame.from_dict(rows, "index", columns=columns)
        return table.astype({"discoveries": "Int64"}).rename_axis("part")
