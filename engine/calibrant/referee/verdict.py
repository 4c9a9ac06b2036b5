"""What the referee returns. Plain data, from which every report is built."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import nan
from typing import Any

import pandas as pd

from calibrant.core.cache import Outcomes
from calibrant.core.certify import Decision as Decision
from calibrant.core.gate import Gate, Point
from calibrant.core.sequential import Status
from calibrant.findings.finding import Finding
from calibrant.findings.hidden_factor import Scores
from calibrant.methods.protocol import Identity
from calibrant.referee.settings import Settings
from calibrant.referee.stream import Scenario
from calibrant.study import Design


@dataclass(frozen=True)
class Check:
    """One error rate in one scenario, as a gate left it."""

    name: str
    """The loss: pvalue, fdr, fwer, tail (the per-test rate at a fiftieth of the level), missed
    (the share of strong planted effects that were not recovered), failures, auc, or coverage and
    coverage-null (the share of intervals that miss a planted effect, and zero)."""
    null: str
    """relabelled or labels-kept; for failures, the one in which they are worst, or `all`."""
    signal: str
    """What was planted: matched, standard, strong, none (the complete null), or a user's own."""
    gate: bool
    """False if it is only reported."""
    status: Status
    nominal: float
    bound: float
    estimate: float
    low: float
    high: float
    replicates: int
    trace: tuple[Point, ...]
    part: str = ""
    """The part of the study that it is about, such as a cell type. Empty for the whole."""

    @classmethod
    def of(cls, gate: Gate[Scenario], final: bool = True) -> "Check":
        """The gate as it stands or, for a progress bar, as it was last traced."""
        trace = gate.trace if final else ()
        now = trace[-1] if final else gate.last_traced
        return cls(
            gate.loss.name,
            gate.scenario.null,
            gate.scenario.signal,
            gate.binding,
            gate.status,
            gate.nominal,
            gate.bound,
            now.estimate,
            now.low,
            now.high,
            gate.replicates,
            trace,
            gate.loss.part,
        )


@dataclass(frozen=True)
class Curves:
    """Averages over the first replicates of one null with planted effects."""

    null: str
    signal: str
    replicates: int
    thresholds: tuple[float, ...]
    """Increasing p-values, from the far tail to 1."""
    null_rate: tuple[float, ...]
    """The share of the tested null features at or below each threshold."""
    error: float
    """The claim's own loss: FDR, FWER or the per-test rate."""
    error_se: float
    power: float
    """The share of the planted effects that were discovered. NaN if none were planted."""
    power_se: float
    bias: float = nan
    """For a claim about intervals: by how much estimates overstate the planted effects' size."""
    bias_se: float = nan


@dataclass(frozen=True)
class Summary:
    """What was understood of the study."""

    features: int
    varying: int
    samples: int
    kind: str
    design: Design
    groups: dict[str, int]
    """Samples per level of the tested variable, reference first. Empty if it is continuous."""
    units: int
    adjusted: dict[str, str]
    """Each adjustment, and whether it was read as a `factor` or a `number`."""
    notes: tuple[str, ...]
    hashes: dict[str, str]


@dataclass(frozen=True)
class Verdict:
    """What `check` found: CERTIFY, REVISE or ESCALATE, why, and all the evidence for it.

    If the study was checked part by part, the verdict is CERTIFY only if every part's is. Its
    `checks`, `findings` and `results` are then those of all the parts, its counts are their sums,
    and its `reason` has a line for each. Curves are in each part's own verdict.
    """

    verdict: Decision
    reason: str
    """One or two plain sentences."""
    discoveries: int | None
    """On the real data. None if the method did not run, or is a classifier."""
    replicates: int
    """How many times the method was run on draws."""
    checks: tuple[Check, ...]
    findings: tuple[Finding, ...]
    curves: tuple[Curves, ...]
    reference: tuple[Curves, ...]
    """The same for the known-sound reference method, on the same draws."""
    nulls: tuple[str, ...]
    """Sentences on which nulls were used and what was planted."""
    assumptions: tuple[str, ...]
    """Sentences on what the verdict does not prove."""
    study: Summary
    method: Identity
    settings: Settings
    device: str
    versions: dict[str, str]
    seconds: float
    results: pd.DataFrame | None
    """The method on the real data, by feature, or by part and feature: estimate, pvalue, padj (and
    called, if it has its own list)."""
    origin: dict[str, Any] | None = None
    """The files and options that it came from, for `calibrant verify`."""
    factor: Scores | None = None
    """With the finding `hidden-factor`, that factor. Its `table` can be joined to the sheet."""
    parts: Mapping[str, "Verdict"] = field(default_factory=dict, metadata={"recorded": False})
    """The verdict of each part that had a check of its own, by name. Otherwise it is empty."""
    outcomes: Mapping[str, Outcomes] = field(default_factory=dict, metadata={"recorded": False})
    """By null, what was counted in the first replicates with planted effects. It is not saved."""
    skipped: Mapping[str, str] = field(default_factory=dict)
    """The parts in which the question cannot be asked, and why."""

    @property
    def blocking(self) -> tuple[str, ...]:
        """The codes of the findings that stand against a certificate."""
        return tuple(finding.code for finding in self.findings if finding.blocking)

    @property
    def codes(self) -> str:
        return ", ".join(dict.fromkeys(finding.code for finding in self.findings))

    @property
    def table(self) -> pd.DataFrame:
        """A row for each of `parts` and `skipped`. A verdict with no parts has one, named ""."""
        rows = {
            name: (each.verdict, each.codes, each.discoveries, each.reason)
            for name, each in (self.parts or {"": self}).items()
        } | {name: ("ESCALATE", "", None, why) for name, why in self.skipped.items()}
        columns = ["verdict", "finding", "discoveries", "reason"]
        table = pd.DataFrame.from_dict(rows, "index", columns=columns)
        return table.astype({"discoveries": "Int64"}).rename_axis("part")

    def __repr__(self) -> str:
        return f"<{self.verdict}: {self.reason}>"


@dataclass(frozen=True)
class Progress:
    """The state of a running trial, for a progress bar."""

    method: str
    stage: str
    replicates: int
    expected: int
    """The best guess of the total, which changes as evidence comes in."""
    checks: tuple[Check, ...]
    """The gates so far, without traces."""
