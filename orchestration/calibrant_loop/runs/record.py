"""A run's folder, and its one append-only record.

Each line holds the hash of itself and of the line before, and the hashes of the files that it
vouches for. So the last hash, the seal, covers the whole run.
"""

import hashlib
import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeAlias

from calibrant.errors import InputError, some
from calibrant.toolkit.folders import LOCK_FILES, exclusive, located, relative

FORMAT = 1
RECORD = "record.jsonl"
_PATHS = ("data", "samples", "sets")

Event: TypeAlias = dict[str, Any]


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def files_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file())


def changed(folder: Path, files: Mapping[str, str]) -> list[str]:
    paths = {name: folder / name for name in files}
    return [name for name, at in paths.items() if not at.is_file() or sha256(at) != files[name]]


def _with_paths(inputs: Mapping[str, Any], change: Callable[[str], object]) -> dict[str, Any]:
    return {
        name: entry | {key: str(change(entry[key])) for key in _PATHS if entry.get(key)}
        for name, entry in inputs.items()
    }


def _line(event: Event, before: str) -> bytes:
    body = {key: value for key, value in event.items() if key != "sha256"}
    digest = hashlib.sha256((before + json.dumps(body)).encode()).hexdigest()
    return json.dumps({**body, "sha256": digest}).encode() + b"\n"


class Run:
    """The events in a folder. Raises InputError if they are not as they were written."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.path = folder, folder / RECORD
        self.events: list[Event] = []
        try:
            *lines, self.torn = self.path.read_bytes().split(b"\n")
        except OSError as error:
            raise InputError(
                f"Cannot read {self.path}: {error.strerror}. Give a run's whole --out folder."
            ) from error
        for number, line in enumerate(lines, 1):
            with suppress(ValueError, AttributeError):
                if _line(event := json.loads(line), self.seal) == line + b"\n":
                    self.events.append(event)
                    continue
            raise InputError(f"Line {number} of {self.path} is not as it was written.")
        if self.events and self.events[0]["format"] > FORMAT:
            raise InputError(f"{self.path} is from a later release. Upgrade Calibrant to open it.")

    @property
    def seal(self) -> str:
        return str(self.events[-1]["sha256"]) if self.events else ""

    @property
    def terms(self) -> Event:
        """What the user fixed at the start."""
        return dict(self.events[0]["terms"])

    @property
    def inputs(self) -> dict[str, Any]:
        """Each study's entry in the terms, with the paths at which its files lie now."""
        return _with_paths(self.terms["inputs"], lambda stored: located(stored, self.folder))

    def of(self, event: str, /, **fields: object) -> list[Event]:
        wanted = {"event": event, **fields}.items()
        return [each for each in self.events if wanted <= each.items()]

    def moves(self, scope: str) -> list[Event]:
        """The passes of one machine, and each time that it was reopened."""
        return [each for each in self.events if each.get("scope") == scope and "next" in each]

    def add(self, event: str, /, **fields: object) -> Event:
        time = datetime.now(UTC).isoformat(timespec="seconds")
        line = _line(json.loads(json.dumps({"event": event, "time": time, **fields})), self.seal)
        with self.path.open("ab") as file:
            file.write(line)
            file.flush()
            os.fsync(file.fileno())
        self.events.append(json.loads(line))
        return self.events[-1]

    def name(self, path: Path) -> str:
        return path.relative_to(self.folder).as_posix()

    def hashes(self, paths: Iterable[Path]) -> dict[str, str]:
        return {self.name(path): sha256(path) for path in paths}

    @property
    def vouched(self) -> dict[str, str]:
        """The files of finished passes, which nothing may change."""
        return {name: digest for each in self.of("pass") for name, digest in each["files"].items()}

    def loose(self) -> list[Path]:
        """The other files: reports, saved evidence, and the work of interrupted passes."""
        known = {RECORD, *LOCK_FILES, *self.vouched}
        return [path for path in files_in(self.folder) if self.name(path) not in known]

    def require_unchanged(self) -> None:
        """Evidence that stood when the run last ended is believed on resuming, so it counts too."""
        ended = self.events[-1].get("files", {}) if self.events else {}
        saved = {name: digest for name, digest in ended.items() if name.startswith("evidence/")}
        if names := changed(self.folder, self.vouched | saved):
            raise InputError(
                f"These files of {self.folder} have changed since they were recorded: "
                f"{some(names)}. Restore them, or start again in another folder."
            )


@contextmanager
def opened(folder: Path) -> Iterator[Run]:
    """An existing run, for this process alone to add to."""
    folder = Run(folder).folder.resolve()
    with (folder / RECORD).open("r+b") as file, exclusive(file, folder):
        run = Run(folder)
        run.require_unchanged()
        file.truncate(run.path.stat().st_size - len(run.torn))  # a line that a kill cut short
        yield run


@contextmanager
def started(folder: Path, terms: Mapping[str, Any], resume: bool = False) -> Iterator[Run]:
    """A new run under `terms`, or with `resume` the one that was started under the same."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()) and not (resume and (folder / RECORD).exists()):
            cure = "add --resume to continue its run" if (folder / RECORD).exists() else "empty it"
            raise InputError(f"{folder} is not empty. Give another --out, or {cure}.")
        (folder / RECORD).touch()
    except OSError as error:
        raise InputError(f"Cannot write to the folder {folder}: {error.strerror}.") from error
    if "inputs" in terms:
        terms = {**terms, "inputs": _with_paths(terms["inputs"], lambda at: relative(at, folder))}
    with opened(folder) as run:
        if not run.events:
            run.add("start", format=FORMAT, terms=terms)
        if other := _differences(run.terms, json.loads(json.dumps(terms))):
            raise InputError(
                f"The run in {folder} was started with another {some(other)}, which cannot change. "
                "Repeat its command, or give another --out."
            )
        yield run


def _differences(first: Any, second: Any, name: str = "") -> list[str]:
    if isinstance(first, dict) and isinstance(second, dict):
        keys = {**first, **second}
        return [each for key in keys for each in _differences(first.get(key), second.get(key), key)]
    if name in (*_PATHS, "method") and isinstance(first, str) and isinstance(second, str):
        first, second = Path(first).name, Path(second).name  # A file may move: its hash is a term.
    return [] if first == second else [name]
