"""The pre-registration: what will count as support, fixed and hashed before the analysis runs."""

import hashlib
import json
from pathlib import Path
from typing import Any, Self

from pydantic import Field, FiniteFloat, model_validator

from calibrant import Rule
from calibrant.errors import some
from calibrant.evidence import Direction, Estimand
from calibrant_loop.research.results import Results
from calibrant_loop.research.schema import Format, Id, Record, create, read, text_of, unique

REGISTRATION = "registration.json"


class DecisionRule(Record):
    metric: str = Field(description="What is estimated, in words.")
    estimand: Estimand = Field(
        description="effect: the mean effect of the tested variable on `features`, as a log2 fold "
        "change for counts and else in the matrix's units. auc: a classifier's AUC. association: "
        "any other number whose null is that the tested variable is unrelated to the matrix. "
        "other: its null cannot be planted, so the rule cannot be calibrated."
    )
    features: list[str] = Field(default=[], description="For an effect: ids as in the matrix.")
    direction: Direction = Field(description="How the estimate must compare with the threshold.")
    threshold: float = Field(description="The value that the estimate must reach.")
    null_value: float | None = Field(
        default=None, description="If given, the whole 95% interval must lie beyond it."
    )
    boundary: float = Field(
        description="The edge of the null: the true value at which meeting the rule would still "
        "be an error. Usually null_value: 0 for an effect, 0.5 for an AUC."
    )

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        self.to_rule()
        return self

    def to_rule(self) -> Rule:
        return Rule(
            self.estimand,
            self.direction,
            self.threshold,
            self.boundary,
            self.null_value,
            tuple(self.features),
        )


class Hypothesis(Record):
    id: Id = Field(description="Such as H1.")
    statement: str = Field(description="The hypothesis, in one sentence.")
    rule: DecisionRule = Field(description="What will count as support.")
    comparisons: list[Id] = Field(
        min_length=1,
        description="The ids that the results file will give to the comparisons that the rule is "
        "applied to, one for each data set. Support needs the rule met in all of them.",
    )
    expected_effect: FiniteFloat = Field(
        description="The true value expected if the hypothesis holds, on the rule's scale."
    )

    def parts(self, results: Results) -> list[bool]:
        """Each part of the rule in each comparison. A missing comparison meets nothing."""
        rule, found = self.rule.to_rule(), map(results.comparison, self.comparisons)
        return [
            part
            for each in found
            for part in (rule.parts(each.estimate, each.low, each.high) if each else (False,))
        ]


class Registration(Record):
    question: str = Field(default="", description="The question that the run answers.")
    hypotheses: list[Hypothesis] = Field(min_length=1, description="Each with its rule.")
    analysis_plan: str = Field(description="Every step from the raw data to the comparisons.")
    headline: Id = Field(description="The id of the one comparison that answers the question.")
    load_bearing: list[Id] = Field(default=[], description="Comparisons that a verdict rests on.")
    discriminating: list[Id] = Field(
        default=[], description="Comparisons that separate competing explanations."
    )

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        names = [each.id for each in self.hypotheses]
        unique("ids of hypotheses", names)
        for each in self.hypotheses:
            unique(f"the comparisons of {each.id}", each.comparisons)
        named = [name for each in self.hypotheses for name in each.comparisons]
        if both := set(names) & {*named, *self.required()}:
            raise ValueError(f"{some(sorted(both))} names both a hypothesis and a comparison")
        return self

    def required(self) -> dict[str, str]:
        """The comparisons that the results must hold, each with its weightiest role."""
        roles = dict.fromkeys(self.discriminating, "discriminating")
        roles |= dict.fromkeys(self.load_bearing, "load-bearing")
        return roles | {self.headline: "headline"}


class Frozen(Record):
    format: Format = 1
    sha256: str | None = Field(default=None, description="Of the registration, as canonical JSON.")
    registration: Registration = Field(description="What was registered.")


def digest(content: Any) -> str:
    """Blind to spacing and key order. It hashes what is stored, so new fields spoil no old hash."""
    return hashlib.sha256(
        json.dumps(content, sort_keys=True, separators=(",", ":")).encode()
    ).hexdigest()


def freeze(registration: Registration, path: Path) -> str:
    """Write it to a new file. Keep the hash elsewhere: whoever edits the file can rehash it."""
    sha256 = digest(registration.model_dump(mode="json"))
    create(path, Frozen(sha256=sha256, registration=registration).model_dump_json(indent=2))
    return sha256


def thaw(path: Path) -> Frozen:
    return read(Frozen, path)


def drift(path: Path, sha256: str) -> str | None:
    """Why the file is not the registration that had this hash, if it is not."""
    try:
        now = digest(json.loads(text_of(path))["registration"])
    except (ValueError, LookupError, TypeError):
        return f"{path.name} is gone or can no longer be read. Restore the frozen file."
    if now == sha256:
        return None
    return (
        f"{path.name} has changed since it was frozen: its hash is {now[:12]}, and was "
        f"{sha256[:12]}. Restore the frozen file."
    )
