"""Coded faults, one file each. A file's docstring is the fault's entry in the manual."""

import pkgutil
from collections.abc import Iterable
from functools import cache
from importlib import import_module
from inspect import cleandoc

from calibrant.findings.finding import Fault


@cache
def catalogue() -> dict[str, tuple[Fault, str]]:
    """Each fault and its explanation, by code."""
    modules = [import_module(f"{__name__}.{file.name}") for file in pkgutil.iter_modules(__path__)]
    return {
        module.FAULT.code: (module.FAULT, cleandoc(module.__doc__ or ""))
        for module in modules
        if hasattr(module, "FAULT")
    }


def manual(codes: Iterable[str]) -> str:
    """The entries of these faults, as Markdown."""
    entries = (catalogue()[code] for code in codes)
    return "\n".join(
        f"## `{fault.code}` ({fault.verdict or 'does not block'})\n\n{text}\n"
        for fault, text in entries
    )
