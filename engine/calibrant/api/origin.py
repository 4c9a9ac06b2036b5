"""Where a study and a method came from: enough to load them again, and to see any change."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from calibrant.methods.protocol import Method
from calibrant.paths import relative
from calibrant.referee.verdict import Verdict
from calibrant.report.record import plain
from calibrant.runners.resolve import names_built_in
from calibrant.study import Study
from calibrant.study.options import WholeOptions

_READING = WholeOptions.__annotations__.keys() - {"sets"}
_PATHS = ("data", "samples", "sets", "script", "cwd")


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def origin_of(study: Study, options: Mapping[str, Any]) -> dict[str, Any]:
    paths = {"data": study.source.data, "samples": study.source.samples}
    paths |= {"sets": study.source.sets} if study.sets else {}
    given = {name: options.get(name) for name in sorted(_READING)}
    # Sets, indexes and arrays are lists to the loader.
    reading = json.loads(json.dumps(plain(given), default=lambda each: list(map(str, each))))
    return {
        **{name: path and str(path.absolute()) for name, path in paths.items()},
        "options": {name: value for name, value in reading.items() if value},
        "files": [digest(path) for path in study.source.files if path.is_file()],
        "hashes": study.hashes,
    }


def traced(
    verdict: Verdict, study: Study, options: Mapping[str, Any], given: object, method: Method
) -> Verdict:
    """With its origin, if it is to be written. `method` is what `given` resolved to."""
    if (out := options.get("out")) is None:
        return verdict
    origin, recipe = origin_of(study, options), dict(getattr(method, "recipe", None) or {})
    for entry in origin, recipe:
        entry |= {key: relative(entry[key], out) for key in _PATHS if entry.get(key)}
    if isinstance(given, str) and names_built_in(given):
        recipe = {"built_in": given, "formula": options.get("formula")}
    if options.get("loss") or any(check.signal == "own" for check in verdict.checks):
        recipe = {}  # the method alone would not give this verdict again
    return replace(verdict, origin={**origin, "method": recipe or None})
