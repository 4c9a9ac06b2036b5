"""The wording of a power analysis, and its table in the terminal."""

from collections.abc import Iterator
from math import isnan

from rich.console import Group, RenderableType

from calibrant.claims import CLAIMS
from calibrant.core.intervals import Estimate
from calibrant.referee.hypothesis import null_hypothesis
from calibrant.referee.power import AtSize, Power, ratio_of
from calibrant.report import terminal, words
from calibrant.simulate.plan import counted
from calibrant.simulate.simulation import parameter_words

LIMIT = (
    "These figures hold for the model. They are no certificate: `calibrant check` measures the "
    "error rate on the data themselves."
)


def scale(power: Power) -> str:
    return ratio_of(power.kind, power.study.design if power.study else None) or "difference"


def per(power: Power) -> str:
    """What a size counts."""
    return counted(power.study.design if power.study else None)


def bound(power: Power) -> float:
    return CLAIMS[power.settings.claim].loss.limits(power.settings.level)[1]


def _inflated(power: Power, at: AtSize) -> bool:
    return at.asked.error.low > bound(power)


def headline(power: Power) -> str:
    question, name = power.question, power.method.name
    goal = f"{words.rate(question.target)} power for a {scale(power)} of {question.effect:g}"
    enough = [at for at in power.sizes if at.asked.power.estimate >= question.target]
    if sound := [at.size for at in enough if not _inflated(power, at)]:
        return f"{name} reaches {goal} with {min(sound)} {per(power)}."
    if enough:
        return f"{name} reaches {goal} only with too many false discoveries."
    return f"{name} does not reach {goal} with up to {max(question.sizes)} {per(power)}."


def cautions(power: Power) -> Iterator[str]:
    if sizes := [str(at.size) for at in power.sizes if _inflated(power, at)]:
        yield (
            f"With {', '.join(sizes)} {per(power)} the {words.loss(power.settings.claim).lower()} "
            f"is above {words.rate(bound(power))}, so that power is bought with false discoveries."
        )
    if failed := sum(each.failed for at in power.sizes for each in at.curve):
        yield f"{words.counted(failed, 'run')} failed, and found nothing.\n{power.failure}"
    yield from (each.caution for each in power.resemblance if each.caution)


def rate(value: Estimate) -> str:
    if isnan(value.estimate):
        return words.rate(value.estimate)
    return f"{words.rate(value.estimate)} ({100 * value.low:.1f}-{value.high:.1%})"


def _effect(at: AtSize, target: float) -> str:
    value, last = at.detectable, at.curve[-1]
    if not isnan(value.estimate):
        low, high = ("?" if isnan(end) else f"{end:.3g}" for end in (value.low, value.high))
        return f"{value.estimate:.3g} ({low}-{high})"
    reached = last.power.estimate >= target
    return f"below {at.curve[0].effect:.3g}" if reached else f"none up to {last.effect:.3g}"


def table(power: Power) -> list[tuple[str, ...]]:
    """The headings, and then a row per size."""
    target = power.question.target
    rows = (
        (str(at.size), rate(at.asked.power), rate(at.asked.error), _effect(at, target))
        for at in power.sizes
    )
    return [
        (per(power).capitalize(), "Power", words.loss(power.settings.claim), "Detectable effect"),
        *rows,
    ]


def legend(power: Power) -> str:
    question, judged = power.question, null_hypothesis(power.study.design) if power.study else ""
    return (judged and f"The null hypothesis is that {judged}. ") + (
        f"Power is the share of the planted effects found, at a {words.promise(power.settings)}, "
        f"over {words.counted(question.replicates, 'replicate')}. The detectable effect is the "
        f"{scale(power)} at which power reaches {words.rate(question.target)}. Intervals are 95%, "
        "and cover Monte Carlo error only."
    )


def parameters(power: Power) -> str:
    return parameter_words({"features": power.features, "cells": power.cells, **power.parameters})


def render(power: Power) -> RenderableType:
    headings, *rows = table(power)
    grid = terminal.columns((), headings)
    for row in rows:
        grid.add_row(*row)
    notes = (legend(power), *power.simulation, f"Parameters: {parameters(power)}.", LIMIT)
    return Group(
        terminal.text(headline(power), "bold"),
        "",
        grid,
        "",
        *(terminal.text(f"Caution: {line}", "yellow") for line in cautions(power)),
        terminal.text(" ".join(notes), "dim"),
    )
