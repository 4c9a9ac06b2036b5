"""What `estimate` and `certify` return for a user's own simulation study."""

from dataclasses import dataclass

import pandas as pd

from calibrant.core.certify import Decision, Judged
from calibrant.core.gate import Gate
from calibrant.findings.inflation import percent


@dataclass(frozen=True, eq=False, repr=False)
class Estimates:
    """What `estimate` measured. Every table leads with the swept parameters, a column each."""

    table: pd.DataFrame
    """Then `method`, `measure`, `mean`, its Monte Carlo standard error `se`, and the ends of its
    95% interval, `low` and `high`."""
    differences: pd.DataFrame
    """The same for `method` minus `versus`, paired by replicate, for every two methods."""
    failures: pd.DataFrame
    """A row for each mean that leaves replicates out: how many `failed`, and the first `error`."""
    replicates: int
    seed: int
    device: str
    versions: dict[str, str]
    seconds: float

    def __repr__(self) -> str:
        left_out = f"\n\nLeft out of the means:\n{self.failures}" if len(self.failures) else ""
        return f"{self.table}{left_out}"


@dataclass(frozen=True, eq=False, repr=False)
class Certification:
    """What `certify` decided. It holds for this simulator, with these parameters."""

    verdict: Decision
    """CERTIFY if every loss is shown to be below its bound. REVISE if one is shown to be above it,
    or the method fails too often. ESCALATE if the replicates ran out first."""
    reason: str
    table: pd.DataFrame
    """A row per `loss`: `status`, `nominal`, `bound`, `estimate`, `low` and `high`. The limits
    allow for stopping early."""
    replicates: int
    failed: int
    """On how many replicates the method or a loss gave NaN, or the method raised."""
    risk: float
    seed: int
    device: str
    versions: dict[str, str]
    seconds: float

    def __repr__(self) -> str:
        return f"<{self.verdict}: {self.reason}>"


def gate_table(gates: list[Gate[None]]) -> pd.DataFrame:
    columns = "status", "nominal", "bound", "estimate", "low", "high"
    rows = ({"loss": gate.loss.name} | {n: getattr(gate, n) for n in columns} for gate in gates)
    return pd.DataFrame(rows)


def reason_for(judged: Judged, method: str, simulator: str, error: str | None) -> str:
    gate, failures, where = judged.decisive, judged.failures, f"On draws of {simulator}"
    failing = (
        f"{method} failed on {round(failures.evidence.total):,} of {failures.replicates:,} "
        f"replicates ({error or 'its result or a loss was NaN'})."
    )
    if gate is failures:
        return f"{where}, {failing} Each failure counts against it. Mend that, and run again."
    about = f"{where}, the {gate.loss.words} for {method} is"
    rate, nominal, bound = map(percent, (gate.estimate, gate.nominal, gate.bound))
    reason = {
        "CERTIFY": f"{about} below {bound}: it claims {nominal}, and measured {rate}.",
        "REVISE": f"{about} about {rate} (at least {percent(gate.low)}), not the {nominal} that "
        "it claims.",
        "ESCALATE": f"{about} about {rate} after {gate.replicates:,} replicates, which does not "
        f"show it below {bound}, or above. Run again with max_replicates={4 * gate.replicates}.",
    }[judged.verdict]
    if judged.verdict == "CERTIFY" and len(judged.gates) > 1:
        reason += " Every other loss is below its bound too."
    return f"{reason} {failing}" if failures.evidence.total else reason
