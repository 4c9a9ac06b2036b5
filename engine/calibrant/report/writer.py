"""The one writer of outputs: versioned, atomic, hashed, never overwriting.

Files are written whole in a hidden folder and then renamed into place, the JSON record last. So a
folder with a record is complete, and a kill or a full disk damages nothing that was there.
"""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain, count
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

import pandas as pd

from calibrant.errors import InputError, some
from calibrant.findings import hidden_factor, reversed_estimates
from calibrant.permutation import Permuted
from calibrant.referee.comparison import Comparison
from calibrant.referee.verdict import Summary, Verdict
from calibrant.report import page, record, tables, words
from calibrant.report.lock import LOCK, exclusive

EVIDENCE, EARLIER = "evidence", "earlier"
PAGE, _TABLE = "report.html", "compare.tsv"
POWER, SBC, BENCH = "power.json", "sbc.json", "bench.json"
ESTIMATE, CERTIFY, RULE = "estimate.json", "certify.json", "rule.json"
LOSSES, PLOTS, DIFFERENCES = "losses.parquet", "plots.pdf", "differences.tsv"
_OF_SIMULATIONS = POWER, SBC, BENCH, ESTIMATE, CERTIFY
RECORDS = (record.VERDICT, record.COMPARISON, record.PERMUTED, RULE, *_OF_SIMULATIONS)
_OUTPUTS = (*RECORDS, PAGE, _TABLE, record.RESULTS, hidden_factor.FILE, LOSSES, PLOTS, DIFFERENCES)
"""Records first: one never outstays the files that it vouches for."""


def encoded(text: str) -> bytes:
    return text.encode("utf-8", "backslashreplace")


def _results_in(out: Path) -> list[str]:
    there = {entry.name for entry in out.iterdir()}
    return [name for name in (*_OUTPUTS, *sorted(record.folders_of(out))) if name in there]


def out_of(folder: Path) -> Path:
    """The `out` of the run that wrote a verdict, which may be a part's or an earlier run's."""
    folder = folder.resolve()
    if folder.name in record.folders_of(folder.parent):
        folder = folder.parent
    return folder.parents[1] if folder.parent.name == EARLIER else folder


def _folders(names: Iterable[str], out: Path) -> Iterator[str]:
    """A name for each method's folder that is safe, and free even where letter case is ignored."""
    others = {entry.name for entry in out.iterdir()}.difference(_results_in(out))
    taken = {name.lower() for name in (*others, *_OUTPUTS, EVIDENCE, EARLIER)}
    for name in names:
        stem = re.sub(r"[^\w.-]+", "-", name, flags=re.ASCII)[-60:].strip(".-") or "method"
        choices = chain([stem], (f"{stem}-{number}" for number in count(2)))
        folder = next(choice for choice in choices if choice.lower() not in taken)
        taken.add(folder.lower())
        yield folder


def _nested(
    names: Iterable[str], verdicts: Iterable[Verdict], out: Path
) -> tuple[list[str], dict[str, bytes]]:
    """A folder for each verdict, and their files."""
    folders, files = list(_folders(names, out)), dict[str, bytes]()
    for folder, verdict in zip(folders, verdicts, strict=True):
        files |= {f"{folder}/{name}": content for name, content in _files(verdict, out).items()}
    return folders, files


def _table(table: pd.DataFrame, index: str, study: object, reverse: bool = False) -> bytes:
    contrast = words.contrast(study.design) if isinstance(study, Summary) else ""
    return encoded(tables.dumps(table, index, contrast + reverse * ", with signs reversed"))


def _files(result: Verdict | Comparison | Permuted, out: Path) -> dict[str, bytes]:
    """The content of each file by its path within `out`, with the record last."""
    if isinstance(result, Permuted):
        files = {record.RESULTS: _table(result.table, "feature", result.provenance.get("study"))}
        return files | {record.PERMUTED: encoded(record.of_permuted(result, files))}
    files = {PAGE: encoded(page.html(result))}
    if isinstance(result, Verdict) and result.parts:
        folders, nested = _nested(result.parts, result.parts.values(), out)
        files |= nested
        return files | {record.VERDICT: encoded(record.of_parts(result, folders, files))}
    if isinstance(result, Verdict):
        if result.results is not None:
            reverse = any(each.code == reversed_estimates.FAULT.code for each in result.findings)
            files[record.RESULTS] = _table(result.results, "feature", result.study, reverse)
        if result.factor:
            files[hidden_factor.FILE] = encoded(tables.dumps(result.factor.table, "sample"))
        return files | {record.VERDICT: encoded(record.of_verdict(result, files))}
    table = result.table.astype({"discoveries": "Int64"})
    files[_TABLE] = _table(table, "method", result.verdicts[0].study)
    folders, nested = _nested((each.method.name for each in result.verdicts), result.verdicts, out)
    files |= nested
    return files | {record.COMPARISON: encoded(record.of_comparison(result, folders, files))}


def _save(path: Path, content: bytes) -> None:
    path.parent.mkdir(exist_ok=True)
    with path.open("xb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def _set_aside(out: Path) -> None:
    if names := _results_in(out):
        places = (out / EARLIER / str(number) for number in count(1))
        place = next(each for each in places if not each.exists())
        place.mkdir(parents=True)
        for name in names:
            (out / name).rename(place / name)


@contextmanager
def _writing(out: Path) -> Iterator[None]:
    try:
        out.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        cause = "It is a file" if out.is_file() else error.strerror
        raise InputError(
            f"Cannot write to the folder {out}. {cause}. Mend that, or give another --out."
        ) from error


def _require_unused(out: Path) -> None:
    if held := _results_in(out) + ([f"{EVIDENCE}/"] if (out / EVIDENCE).exists() else []):
        raise InputError(
            f"{out} already holds a run ({some(held)}). Give another --out, or add --resume to "
            f"continue it: its results then move to {out / EARLIER}."
        )


@contextmanager
def claimed(out: Path | None, resume: bool = False) -> Iterator[None]:
    """Keep `out`, if there is one, for this run alone: from before its work until it is written."""
    with ExitStack() as stack:
        if out:
            with _writing(out), TemporaryFile(dir=out):
                stack.enter_context(exclusive(stack.enter_context((out / LOCK).open("a")), out))
                if not resume:
                    _require_unused(out)
        yield


@contextmanager
def continued(out: Path | None, own_record: str) -> Iterator[None]:
    """As `claimed`, for a verb that goes on where it stopped but takes over no other's folder."""
    if out and any((out / name).exists() for name in {*RECORDS, EVIDENCE} - {own_record}):
        raise InputError(f"{out} holds the results of something else. Give another --out.")
    with claimed(out, resume=True):
        yield


def write(result: Verdict | Comparison | Permuted, out: Path) -> None:
    publish(lambda: _files(result, out), out)


def publish(contents: Callable[[], dict[str, bytes]], out: Path) -> None:
    """Write the files that `contents` gives, by path and with the record last.

    The caller has `out` to itself. Results that are there already move to `earlier/N`.
    """
    with _writing(out):
        files = contents()
        with TemporaryDirectory(prefix=".writing-", dir=out) as staging:
            for name, content in files.items():
                _save(Path(staging, name), content)
            _set_aside(out)
            for name in dict.fromkeys(Path(name).parts[0] for name in files):
                Path(staging, name).rename(out / name)
