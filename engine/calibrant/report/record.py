"""Results to JSON, and a verdict back from its folder."""

import hashlib
import json
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import fields, is_dataclass, replace
from pathlib import Path
from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np

from calibrant.errors import InputError
from calibrant.permutation import Permuted
from calibrant.referee.comparison import Comparison
from calibrant.referee.parts import Parts
from calibrant.referee.verdict import Check, Summary, Verdict
from calibrant.report import tables

FORMAT = 1
"""It rises only when a key is removed or changes its meaning."""
VERDICT, COMPARISON, PERMUTED = "verdict.json", "compare.json", "permute.json"
RESULTS = "results.tsv"


def plain(value: Any) -> Any:
    """As strict JSON holds it. Tables and parts are left out: they have files of their own."""
    if is_dataclass(value):
        tabular = ("results", "table")
        kept = (f for f in fields(value) if f.metadata.get("recorded", f.name not in tabular))
        value = {f.name: getattr(value, f.name) for f in kept}
    if isinstance(value, Mapping):
        return {str(key): plain(each) for key, each in value.items()}
    if isinstance(value, tuple | list):
        return [plain(each) for each in value]
    if isinstance(value, np.generic):
        value = value.item()
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _typed(kind: Any, value: Any) -> Any:
    """The inverse of `plain`. Unknown keys are skipped, and missing ones take their defaults."""
    if value is None:
        return math.nan if kind is float else None
    if isinstance(kind, type) and is_dataclass(kind):
        hints = get_type_hints(kind)
        return kind(**{key: _typed(hints[key], value[key]) for key in hints if key in value})
    if get_origin(kind) is UnionType:
        return _typed(get_args(kind)[0], value)
    if get_origin(kind) is tuple:
        return tuple(_typed(get_args(kind)[0], each) for each in value)
    return value


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def digest(record: Mapping[str, Any]) -> str:
    """The hash of all else in a record, which it holds as `sha256`."""
    return _sha256(json.dumps({k: v for k, v in record.items() if k != "sha256"}).encode())


def dumps(body: Mapping[str, Any], files: Mapping[str, bytes]) -> str:
    hashes = {name: _sha256(content) for name, content in files.items()}
    whole = plain({"format": FORMAT, **body, "files": hashes})
    return json.dumps({**whole, "sha256": digest(whole)}, indent=1, allow_nan=False) + "\n"


def of_verdict(verdict: Verdict, files: Mapping[str, bytes]) -> str:
    """`files` are the other outputs, by their paths within the folder."""
    return dumps(plain(verdict), files)


def of_comparison(result: Comparison, folders: Sequence[str], files: Mapping[str, bytes]) -> str:
    rows = result.table.reset_index().to_dict("records")
    methods = [
        {**row, "discoveries": verdict.discoveries, "folder": folder, "shared": shared}
        for row, verdict, folder, shared in zip(
            rows, result.verdicts, folders, result.shared, strict=True
        )
    ]
    return dumps({"settings": result.verdicts[0].settings, "methods": methods}, files)


def of_parts(result: Verdict, folders: Sequence[str], files: Mapping[str, bytes]) -> str:
    places = dict(zip(result.parts, folders, strict=True))
    rows = result.table.reset_index().to_dict("records")
    parts = [{**row, "folder": places.get(row["part"])} for row in rows]
    return dumps({**plain(result), "parts": parts}, files)


def of_permuted(result: Permuted, files: Mapping[str, bytes]) -> str:
    return dumps(plain(result), files)


def folders_of(folder: Path) -> set[str]:
    """The sub-folders that the record in `folder` names, if there is one to be read."""
    for name, key in ((COMPARISON, "methods"), (VERDICT, "parts")):
        with suppress(OSError, ValueError, KeyError, TypeError):
            rows = json.loads((folder / name).read_bytes())[key]
            return {each["folder"] for each in rows if each["folder"]}
    return set()


def _unchanged(path: Path, sha256: str) -> bytes:
    if _sha256(content := path.read_bytes()) != sha256:
        raise InputError(f"{path} has changed since its verdict. Restore it, or check again.")
    return content


def _whole(folder: Path, saved: Mapping[str, Any]) -> Verdict:
    """A verdict in parts, from their folders."""
    parts, skipped = {}, {}
    for row in saved["parts"]:
        if place := row["folder"]:
            _unchanged(folder / place / VERDICT, saved["files"][f"{place}/{VERDICT}"])
            parts[row["part"]] = read(folder / place)
        else:
            skipped[row["part"]] = row["reason"]
    if "study" in saved:
        together = tuple(_typed(Check, each) for each in saved["checks"] if not each["part"])
        return Parts.of(parts, skipped, _typed(Summary, saved["study"]), together)
    (name, first), *_ = parts.items()
    note = f"This describes the part '{name}'. Release 0.2.0 kept no summary of the whole."
    return Parts.of(parts, skipped, replace(first.study, notes=(*first.study.notes, note)))


def read(folder: Path) -> Verdict:
    """The verdict that was written to `folder`, by this release or an earlier one."""
    path = Path(folder) / VERDICT
    try:
        saved = json.loads(path.read_bytes())
        if saved["format"] > FORMAT:
            raise InputError(
                f"{path} has format {saved['format']}, and this release reads up to format "
                f"{FORMAT}. Upgrade Calibrant to open it."
            )
        if "parts" in saved:
            return _whole(path.parent, saved)
        sha256 = saved["files"].get(RESULTS)
        results = tables.loads(_unchanged(path.with_name(RESULTS), sha256)) if sha256 else None
        verdict: Verdict = _typed(Verdict, {**saved, "results": results})
    except InputError:
        raise
    except OSError as error:
        raise InputError(
            f"Cannot read {error.filename}: {error.strerror}. Give a check's whole output folder."
        ) from error
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(
            f"{path} is damaged, or is no verdict ({error!r}). Restore it, or check again."
        ) from error
    return verdict
