"""Calibrant measures whether an analysis has the error rate that it claims."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from calibrant.errors import InputError

if TYPE_CHECKING:
    from calibrant import evidence
    from calibrant.api import (
        Calibration,
        Comparison,
        Parts,
        Permuted,
        Power,
        Verdict,
        check,
        compare,
        jax_method,
        permute,
    )
    from calibrant.api.power import power
    from calibrant.api.sbc import sbc

__all__ = [
    "Calibration",
    "Comparison",
    "InputError",
    "Parts",
    "Permuted",
    "Power",
    "Verdict",
    "check",
    "compare",
    "evidence",
    "jax_method",
    "permute",
    "power",
    "sbc",
]


def __getattr__(name: str) -> Any:
    """Import on first use, so that the command's help and the workers start without JAX."""
    if name not in __all__:
        raise AttributeError(f"module 'calibrant' has no attribute '{name}'")
    if name == "evidence":
        return import_module("calibrant.evidence")
    return getattr(import_module("calibrant.api"), name)
