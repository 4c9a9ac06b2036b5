"""Ending a run: its page, its verdict, and the last line of its record."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import ChoiceLoader, Environment, PackageLoader

from calibrant import Verdict
from calibrant.report import page, record
from calibrant.toolkit import outputs
from calibrant_loop.runs.record import Run

_SHOWN = ".py", ".r", ".sh", ".txt", ".md"
_LONGEST = 60_000


@dataclass(frozen=True)
class Finished:
    verdict: str
    reason: str
    folder: Path
    seal: str
    """The hash that covers the whole run. Kept elsewhere, it shows a rewritten record too."""
    judged: Mapping[str, Verdict]
    """The referee's verdicts on what the run delivers, by their folders within it."""

    @property
    def results(self) -> pd.DataFrame | None:
        """The certified table, if there is just one."""
        only = self.verdict == "CERTIFY" and len(self.judged) == 1
        return next(iter(self.judged.values())).results if only else None

    def __repr__(self) -> str:
        return f"<{self.verdict}: {self.reason}>"


def _text(path: Path) -> str | None:
    """Code, logs and notes stand in the page itself."""
    shown = path.suffix.lower() in _SHOWN and 0 < path.stat().st_size <= _LONGEST
    return path.read_text("utf-8", "replace") if shown else None


@cache
def templates() -> Environment:
    engine = page.templates()
    assert engine.loader
    own = engine.overlay(loader=ChoiceLoader([PackageLoader("calibrant_loop.runs"), engine.loader]))
    own.globals = {**engine.globals, "text_of": _text}
    return own


def finish(
    run: Run,
    verdict: str,
    reason: str,
    folders: list[str],
    template: str,
    summary: Mapping[str, Any],
    /,
    **context: object,
) -> Finished:
    """Write the outputs, unless they stand already.

    `folders` hold the referee's verdicts on what is delivered. `summary` goes in verdict.json, and
    `context` to the page's template.
    """
    run.require_unchanged()
    judged = {folder: record.read(run.folder / folder) for folder in folders}
    if verdict == "CERTIFY" and {each.verdict for each in judged.values()} != {"CERTIFY"}:
        raise AssertionError("Only the referee certifies.")
    ending = {"verdict": verdict, "reason": reason}
    standing = {"event": "end", **ending, "files": run.hashes(run.loose())}
    if not standing.items() <= run.events[-1].items():
        html = templates().get_template(template).render(context, run=run, judged=judged, **ending)
        files = {outputs.PAGE: outputs.encoded(html)}
        body: dict[str, Any] = {"checks": [], "findings": []}
        if len(judged) == 1:
            body = record.plain(judged[folders[0]])
            for name in outputs.TABLES:
                if (table := run.folder / folders[0] / name).exists():
                    files[name] = table.read_bytes()
        text = record.dumps({**body, **ending, "judged": folders, **summary}, files)
        outputs.publish(lambda: files | {record.VERDICT: outputs.encoded(text)}, run.folder)
        run.add("end", **ending, judged=folders, files=run.hashes(run.loose()))
    return Finished(verdict, reason, run.folder, run.seal, judged)
