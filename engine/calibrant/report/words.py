"""The wording that the terminal and the page share. Everything here is plain text."""

import re
from collections import Counter, defaultdict
from dataclasses import replace
from math import floor, isnan, log10

import pandas as pd

from calibrant.claims import CLAIMS
from calibrant.claims.pvalue import FAR_TAIL
from calibrant.claims.soundness import MISSED
from calibrant.core.gate import FAILURES
from calibrant.errors import printable as printable
from calibrant.findings.finding import Finding
from calibrant.findings.inflation import percent
from calibrant.permutation import Permuted
from calibrant.permutation.run import LEVEL
from calibrant.referee.comparison import Comparison
from calibrant.referee.parts import APART
from calibrant.referee.settings import Settings
from calibrant.referee.verdict import Check, Decision, Summary, Verdict
from calibrant.study import Design

MEANING: dict[Decision, str] = {
    "CERTIFY": "The error rate is under control on this study",
    "REVISE": "The method needs to change",
    "ESCALATE": "A person must decide",
}
PARTS_APART = APART
_LOSSES = {
    loss.name: loss.words
    for claim in CLAIMS.values()
    for loss in (claim.loss, *claim.with_signal, FAR_TAIL, MISSED, FAILURES)
}


def rate(value: float) -> str:
    return "n/a" if isnan(value) else percent(value)


def interval(check: Check) -> str:
    """With enough decimals to be read against the bound."""
    decimals = max(1, -1 - floor(log10(check.bound)))
    return f"{100 * check.low:.{decimals}f}-{check.high:.{decimals}%}"


def rate_and_error(value: float, error: float) -> str:
    if isnan(value) or isnan(error):
        return rate(value)
    decimals = 2 if 0 < value < 0.1 else 1
    return f"{value:.{decimals}%} ({error:.{decimals}%})"


def counted(count: int, noun: str) -> str:
    plural = re.sub("y$", "ie", noun) + "s"
    return f"{count:,} {noun if count == 1 else plural}"


def loss(name: str) -> str:
    """Capitalised, as a label."""
    text = _LOSSES.get(name, name)
    return text[0].upper() + text[1:]


def null(name: str) -> str:
    return name.replace("-", " ")


def draws(check: Check) -> str:
    """The draws on which a check was measured."""
    if check.null == "all":
        return "all draws"
    details = "no effects" * (check.signal == "none"), check.part
    return ", ".join(filter(None, [null(check.null), *details]))


def promise(settings: Settings) -> str:
    if settings.claim == "auc":
        return "fairly cross-validated AUC"
    if settings.claim == "coverage":
        return f"coverage of at least {percent(1 - settings.level)}"
    return f"{_LOSSES[settings.claim]} of at most {percent(settings.level)}"


def contrast(design: Design) -> str:
    """What an estimate is the effect of, and in which direction."""
    if not design.test:
        return "groups that the method finds itself"
    if design.by:
        return f"{contrast(replace(design, by=None))}, within each {design.by}"
    if design.interaction and design.joint:
        return f"any interaction of {' and '.join(design.interaction)}"
    if design.interaction and design.levels:
        return f"the interaction of {' and '.join(design.interaction)}, in {design.levels[1]}"
    if design.event:
        return f"survival, from the time {design.test} and the event {design.event}"
    within = f", where {' is '.join(design.within)}" if design.within else ""
    if design.contrast:
        return f"{design.test}: {', '.join(design.contrast)}, as one family{within}"
    if design.levels and design.joint:
        return f"{design.test}: any difference among {', '.join(design.levels)}{within}"
    beyond = f", by more than {design.threshold:g}" if design.threshold else ""
    if design.levels:
        return f"{design.test}: {design.levels[1]} against {design.levels[0]}{within}{beyond}"
    return f"{design.test}, as a number{beyond}"


def question(design: Design) -> str:
    """`contrast`, for the middle of a sentence."""
    if design.interaction or design.event or not design.test:
        return contrast(design)
    if not design.levels:
        return design.test
    return f"{design.test} ({contrast(design).removeprefix(f'{design.test}: ')})"


def bias(verdict: Verdict) -> str:
    """For a claim about intervals: the bias in the null where it is largest."""
    measured = [each for each in verdict.curves if not isnan(each.bias)]
    if not measured:
        return ""
    worst = max(measured, key=lambda each: abs(each.bias))
    way = "overstate" if worst.bias > 0 else "understate"
    return f"Estimates {way} the planted effects by {abs(worst.bias):.2g} (SE {worst.bias_se:.1g})."


def split(message: str) -> tuple[str, str]:
    """A message's own sentence, and the error text that it quotes."""
    sentence, _, quoted = message.partition("\n")
    return sentence, quoted.strip("\n")


def tally(verdict: Verdict) -> str:
    if verdict.results is None:
        return "There is no result on the real data."
    if verdict.discoveries is None:
        found = f"An AUC of {verdict.results['estimate'].iloc[0]:.3f}"
    else:
        found = counted(verdict.discoveries, "discovery")
    caveat = "" if verdict.verdict == "CERTIFY" else ", not certified"
    return (
        f"{found} on the real data{caveat}. "
        f"{counted(verdict.replicates, 'replicate')} in {duration(verdict.seconds)}. "
        f"{bias(verdict)}{together(verdict)}"
    ).strip()


def outcome(comparison: Comparison) -> tuple[str, str]:
    """How many methods were certified, and which of those found the most."""
    table = comparison.table
    certified = table[table["verdict"] == "CERTIFY"]
    verb = "is" if len(certified) == 1 else "are"
    text = f"{len(certified) or 'None'} of {counted(len(table), 'method')} {verb} certified"
    if len(certified) == 1:
        return f"{text}: {certified.index[0]}.", ""
    if certified["power"].count() < 2:
        return f"{text}.", ""
    best, power = certified["power"].idxmax(), certified["power"].max()
    return f"{text}.", f"Of those, {best} measured the most power ({power:.1%})."


def certified_parts(whole: Verdict) -> str:
    table = whole.table
    return f"{(table['verdict'] == 'CERTIFY').sum()} of {counted(len(table), 'part')} certified."


def together(verdict: Verdict) -> str:
    """The claimed rate in what a verdict does not gate: all its lists as one, or each alone."""
    claimed = CLAIMS[verdict.settings.claim].loss
    checks = [
        each for each in verdict.checks if each.name == claimed.name and each.signal != "none"
    ]
    if not any(each.part for each in checks):
        return ""
    worst: dict[str, float] = {}
    for check in (each for each in checks if not each.gate and not (verdict.parts and each.part)):
        worst[check.part] = max(worst.get(check.part, 0), check.estimate)
    rates = (
        f"{rate(value)} in {part or 'all the lists together'}" for part, value in worst.items()
    )
    return f"Measured but not certified: a {claimed.words} of {', '.join(rates)}." * bool(worst)


def labels(comparison: Comparison) -> list[str]:
    """Each method's name, numbered where several share one."""
    names = [verdict.method.name for verdict in comparison.verdicts]
    times = Counter(names)
    return [f"{name} ({at})" if times[name] > 1 else name for at, name in enumerate(names, 1)]


def findings(comparison: Comparison) -> dict[Finding, str]:
    """Each finding once, with the methods that have it: a fault of the design is everyone's."""
    names = defaultdict(list)
    for name, verdict in zip(labels(comparison), comparison.verdicts, strict=True):
        for finding in verdict.findings:
            names[finding].append(name)
    return {finding: ", ".join(those) for finding, those in names.items()}


def permuted(result: Permuted) -> tuple[str, str]:
    """What a permutation test found, and from how many relabellings."""
    tested = result.table.dropna(subset="pvalue")
    listed, certain = (tested[["padj", "pvalue_maxt"]] <= LEVEL).sum()
    used = counted(result.permutations, "labelling" if result.enumerated else "permutation")
    noun = "test" if tested.index.nlevels > 1 else "tested feature"
    return (
        f"Of {counted(len(tested), noun)}, {listed:,} pass an FDR of {LEVEL:.0%} "
        f"and {certain:,} an FWER of {LEVEL:.0%} (max-T).",
        f"{used}; the smallest possible p-value is {result.smallest_pvalue:.3g}.",
    )


def strongest(result: Permuted, count: int) -> pd.DataFrame:
    tested = result.table.dropna(subset="pvalue")
    best = tested.sort_values("statistic", key=abs, ascending=False).head(count)
    return best.set_axis(best.index.map(": ".join)) if best.index.nlevels > 1 else best


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def study(summary: Summary) -> list[tuple[str, str]]:
    """What was understood of the study, as labelled lines."""
    design = summary.design
    kind = "continuous values" if summary.kind == "continuous" else summary.kind
    data = f"{counted(summary.features, 'feature')} by {counted(summary.samples, 'sample')}, {kind}"
    if design.abundance:
        types = counted(summary.features, "level")
        data = f"cells in {types} of {design.abundance}, by {counted(summary.samples, 'sample')}"
    if constant := summary.features - summary.varying:
        data += f" ({constant:,} constant, so not tested)"
    reference = design.levels and design.levels[0]
    groups = (
        f"{level} (n = {size:,}{', reference' if level == reference else ''})"
        for level, size in summary.groups.items()
    )
    adjusted = ", ".join(f"{name} ({how})" for name, how in summary.adjusted.items())
    unit = f"one per {design.unit}" if design.unit else "each sample is independent"
    lines = [
        ("Data", data),
        ("Tested", contrast(design)),
        ("Sets", design.sets or ""),
        ("Groups", ", ".join(groups)),
        ("Adjusted for", adjusted or "nothing"),
        ("Units", f"{summary.units:,}: {unit}"),
        ("Dismissed", ", ".join([*design.ignore, *design.dismiss])),
        *(("Note", note) for note in summary.notes),
    ]
    return [(label, text) for label, text in lines if text]
