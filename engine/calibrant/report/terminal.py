"""Results in the terminal. Every string is wrapped as `Text`, so none is ever read as markup."""

import re
import sys
from collections.abc import Iterable, Iterator

from rich import box
from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from calibrant.findings.finding import Finding
from calibrant.flags import for_caller
from calibrant.permutation import Permuted
from calibrant.referee.comparison import Comparison
from calibrant.referee.verdict import Check, Summary, Verdict
from calibrant.report import words

_STYLES = {
    "CERTIFY": "bold green",
    "REVISE": "bold red",
    "ESCALATE": "bold yellow",
    "pass": "green",
    "fail": "red",
    "undecided": "yellow",
}
_BEST = 5


def text(content: str, style: str = "") -> Text:
    """What the terminal's encoding lacks is written as an escape, where it would be an error."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    shown = words.printable(for_caller(content))
    return Text(shown.encode(encoding, "backslashreplace").decode(encoding), style)


def _status(word: str) -> Text:
    return text(word, _STYLES[word])


def columns(left: Iterable[str], right: Iterable[str]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for heading in left:
        table.add_column(heading, overflow="fold")
    for heading in right:
        table.add_column(heading, justify="right", no_wrap=True)
    return table


def _labelled(lines: Iterable[tuple[str, str]]) -> Table:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="bold", no_wrap=True)
    grid.add_column(overflow="fold")
    for label, line in lines:
        grid.add_row(text(label), text(line))
    return grid


def understood(summary: Summary, device: str) -> RenderableType:
    """What was read, for the start of a run."""
    return _labelled([*words.study(summary), ("Device", device)])


def gates(checks: Iterable[Check]) -> Table:
    table = columns(("Gate", "Null"), ("Rate", "Interval", "Bound", "Status"))
    for check in checks:
        table.add_row(
            text(re.sub("^Share of (.)", lambda start: start[1].upper(), words.loss(check.name))),
            text(words.draws(check)),
            words.rate(check.estimate),
            words.interval(check),
            words.rate(check.bound),
            _status(check.status),
        )
    return table


def _message(message: str) -> Iterator[RenderableType]:
    sentence, quoted = words.split(message)
    yield text(sentence)
    if quoted:
        yield Padding(text(quoted, "dim"), (0, 0, 0, 4), expand=False)


def _finding(finding: Finding, heading: str, said: str = "") -> Iterator[RenderableType]:
    yield from ("", text(f"{heading}: {finding.code}", "bold"))
    if finding.message not in said:
        yield from _message(finding.message)
    yield text(f"Fix: {finding.fix}")


def _verdict(verdict: Verdict) -> Iterator[RenderableType]:
    yield _status(verdict.verdict) + Text(f"  {words.MEANING[verdict.verdict]}.")
    yield from _message(verdict.reason)
    if decisive := [check for check in verdict.checks if check.gate]:
        yield from ("", gates(decisive))
    for finding in verdict.findings:
        yield from _finding(finding, "Finding" if finding.blocking else "Caution", verdict.reason)
    yield from ("", text(words.tally(verdict)))


def _comparison(comparison: Comparison) -> Iterator[RenderableType]:
    yield from (text(" ".join(words.outcome(comparison)).strip(), "bold"), "")
    table = columns(("Method", "Verdict"), ("Discoveries", "Error rate (SE)", "Power (SE)"))
    rows = words.labels(comparison), comparison.verdicts, comparison.table.itertuples()
    for name, verdict, row in zip(*rows, strict=True):
        table.add_row(
            text(name),
            _status(verdict.verdict),
            "n/a" if verdict.discoveries is None else f"{verdict.discoveries:,}",
            words.rate_and_error(row.error, row.error_se),
            words.rate_and_error(row.power, row.power_se),
        )
    promise = words.promise(comparison.verdicts[0].settings)
    yield table
    yield text(f"The claim is a {promise}. Rates are from each method's hardest null.", "dim")
    for finding, names in words.findings(comparison).items():
        yield from _finding(finding, names)


def _permuted(result: Permuted) -> Iterator[RenderableType]:
    found, used = words.permuted(result)
    yield from (text(found, "bold"), text(used))
    best = words.strongest(result, _BEST)
    table = columns(["Strongest features"], best.columns)
    for feature, *numbers in best.itertuples():
        table.add_row(text(str(feature)), *(f"{number:.3g}" for number in numbers))
    yield from ("", table)
    if result.notes:
        yield from ("", _labelled(("Note", note) for note in result.notes))


def _parts(whole: Verdict) -> Iterator[RenderableType]:
    yield _status(whole.verdict) + text(f"  {words.certified_parts(whole)} {words.PARTS_APART}")
    for row in whole.table.itertuples():
        yield from ("", text(f"{row.Index}  ", "bold") + _status(row.verdict))
        yield from _message(row.reason)
        if verdict := whole.parts.get(row.Index):
            yield from (text(f"Fix ({each.code}): {each.fix}") for each in verdict.findings)
            yield text(words.tally(verdict), "dim")
    if together := words.together(whole):
        yield from ("", text(together))


def render(result: Verdict | Comparison | Permuted) -> RenderableType:
    if isinstance(result, Verdict):
        return Group(*(_parts(result) if result.parts else _verdict(result)))
    return Group(*(_comparison(result) if isinstance(result, Comparison) else _permuted(result)))
