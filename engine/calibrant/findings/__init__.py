"""Coded faults, one file each. A file's docstring is the fault's entry in the manual."""

import pkgutil
from collections.abc import Iterable
from functools import cache
from importlib import import_module
from inspect import cleandoc
from types import ModuleType

from calibrant.findings.finding import Fault, Finding
from calibrant.findings.inflation import Inflation


@cache
def _files() -> list[ModuleType]:
    modules = [import_module(f"{__name__}.{file.name}") for file in pkgutil.iter_modules(__path__)]
    return [module for module in modules if hasattr(module, "FAULT")]


def catalogue() -> dict[str, tuple[Fault, str]]:
    """Each fault and its explanation, by code."""
    return {file.FAULT.code: (file.FAULT, cleandoc(file.__doc__ or "")) for file in _files()}


def cause_of(inflation: Inflation) -> Finding:
    """The first fault that explains an excess of errors. The last in turn explains any."""
    files = sorted((file for file in _files() if file.FAULT.turn), key=lambda file: file.FAULT.turn)
    finding: Finding = next(filter(None, (file.explain(inflation) for file in files)))
    return finding


def manual(codes: Iterable[str]) -> str:
    """The entries of these faults, as Markdown."""
    entries = (catalogue()[code] for code in codes)
    return "\n".join(
        f"## `{fault.code}` ({fault.verdict or 'does not block'})\n\n{text}\n"
        for fault, text in entries
    )
