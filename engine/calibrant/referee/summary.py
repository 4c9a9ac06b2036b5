"""The parts of a verdict that describe rather than decide."""

from importlib.metadata import version

from calibrant.claims.claim import share
from calibrant.claims.outcome import THRESHOLDS
from calibrant.core.cache import Outcomes
from calibrant.core.intervals import Moments
from calibrant.numerics.types import Floats
from calibrant.referee.hypothesis import null_hypothesis
from calibrant.referee.rates import error_and_power
from calibrant.referee.settings import Settings
from calibrant.referee.stream import Scenario
from calibrant.referee.verdict import Curves, Summary
from calibrant.study import Study
from calibrant.study.sheet import is_factor


def versions() -> dict[str, str]:
    return {name: version(name) for name in ("calibrant", "jax", "jaxlib", "numpy")}


def summarise(study: Study) -> Summary:
    sheet, design = study.sheet, study.design
    tested = sheet.get(design.test)
    if design.within:
        tested = tested[sheet[design.within[0]] == design.within[1]]
    groups = tested.value_counts(sort=False) if design.levels else {}
    return Summary(
        features=len(study.data),
        varying=int(study.varying.sum()),
        samples=len(sheet),
        kind=study.kind,
        design=design,
        groups={str(level): int(count) for level, count in groups.items()},
        units=int(sheet[design.unit].nunique()) if design.unit else len(sheet),
        adjusted={name: "factor" if is_factor(sheet[name]) else "number" for name in design.adjust},
        notes=study.notes,
        hashes=study.hashes,
    )


def _mean(values: Floats) -> tuple[float, float]:
    """The mean and its standard error, of the values that are there."""
    moments = Moments.of(values)
    return moments.mean, moments.standard_error


def curves(scenario: Scenario, outcomes: Outcomes, settings: Settings) -> Curves:
    seen = outcomes[outcomes["failed"] == 0]
    rates = share(seen["below"], seen["nulls"][:, None])
    error, power = error_and_power(outcomes, settings.claim)
    return Curves(
        *scenario,
        len(seen),
        tuple(THRESHOLDS.tolist()),
        tuple(_mean(rate)[0] for rate in rates.T),
        *_mean(error),
        *_mean(power),
        *_mean(seen["bias"]),
    )


def assumptions(study: Study, tried: bool = True) -> tuple[str, ...]:
    """Unless the method was `tried`, it is not known which null hypothesis it tests in sets."""
    design = study.design
    unit = f"each '{design.unit}' is" if design.unit else "each sample is"
    if study.kind == "genotypes":
        unit = "apart from their kinship, the samples are"
    lines = [
        f"The design is as declared: {unit} independent, and no unrecorded confounder exists.",
        "Nothing that used the labels was done to the matrix before it was handed over.",
        "The nulls are approximations built from this study. The verdict does not carry over to "
        "other data, code or settings.",
        "An error rate is an average. It does not show that any one discovery is true.",
    ]
    if design.sets:
        lines.insert(2, "The sets were chosen without a look at this study's results.")
    if design.sets and tried and not design.competitive:
        lines.insert(0, "A set that is found has changed, but perhaps no more than other features.")
    if (judged := null_hypothesis(design)) and (tried or not design.sets):
        lines.insert(0, f"The null hypothesis is that {judged}.")
    if study.kind == "counts" and design.test and not design.abundance:
        lines.append("Counts are relative: the commonest change is taken to be no change.")
    if design.event:
        lines.append(
            "Given a feature and the adjustments, censoring says nothing of the hazard. A feature "
            "that predicts the hazard need not cause it."
        )
    if design.ignore:
        lines.append(f"These columns were dismissed by the user: {', '.join(design.ignore)}.")
    if design.dismiss:
        lines.append(f"The user stated that these do not apply: {', '.join(design.dismiss)}.")
    return tuple(lines)
