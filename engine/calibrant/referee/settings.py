"""The terms of a trial."""

from dataclasses import dataclass
from numbers import Real
from typing import get_args

from calibrant.claims import CLAIMS
from calibrant.claims.outcome import Reports
from calibrant.core.gate import TOLERANCE
from calibrant.core.sequential import budget
from calibrant.errors import InputError, unknown
from calibrant.evidence.multiplicity import Correction


@dataclass(frozen=True)
class Settings:
    claim: str = "fdr"
    level: float = 0.05
    risk: float = 0.01
    seed: int = 0
    correction: Correction | None = None
    """For a method with no list of its own. None means the claim's usual one."""
    max_replicates: int | None = None
    """Per null. None means `budget`'s default."""
    nulls: tuple[str, ...] = ()
    """Nulls to add to those that the design calls for."""
    attempt: int = 0
    attempts: int = 1
    """Attempts on one study get fresh draws, and an equal share of the risk each."""

    def __post_init__(self) -> None:
        if self.claim not in CLAIMS:
            raise unknown("claim", self.claim, CLAIMS)
        if self.correction not in (None, *(known := get_args(Correction))):
            raise unknown("correction", str(self.correction), known)
        for name in ("level", "risk", "seed"):
            if not isinstance(value := getattr(self, name), Real):
                raise InputError(f"The {name} must be a number, not {value!r}.")
        if not 0 < self.level <= 0.5:
            raise InputError(f"The level must be above 0 and at most 0.5, not {self.level}.")
        if not 0 < self.risk <= 0.5:
            raise InputError(f"The risk must be above 0 and at most 0.5, not {self.risk}.")
        if not 0 <= self.seed < 2**32:
            raise InputError(f"The seed must be from 0 to {2**32 - 1}, not {self.seed}.")
        if self.max_replicates is not None and self.max_replicates < 1:
            raise InputError("--max-replicates must be at least 1.")
        if not 0 <= self.attempt < self.attempts:
            raise InputError(f"Attempt {self.attempt + 1} is past the {self.attempts} allowed.")

    @property
    def reports(self) -> Reports:
        return CLAIMS[self.claim].reports

    @property
    def listing(self) -> Correction:
        """What turns p-values into a list. Only a claim about a list takes a correction."""
        return (
            (self.correction or CLAIMS[self.claim].correction) if self.reports == "list" else "none"
        )

    @property
    def terms(self) -> tuple[object, ...]:
        """The settings that a replicate's outcome depends on."""
        return self.claim, self.level, self.listing, self.seed, self.attempt

    @property
    def own_risk(self) -> float:
        return self.risk / self.attempts

    @property
    def budget(self) -> int:
        """The most replicates per null."""
        return self.budget_for(self.level, TOLERANCE * self.level)

    def budget_for(self, nominal: float, bound: float) -> int:
        return self.max_replicates or budget(nominal, bound, self.own_risk)
