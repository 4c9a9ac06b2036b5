"""Putting a method before the referee, and what can be asked of it without spending any risk."""

from collections.abc import Mapping
from typing import Any

from calibrant.api import options as api
from calibrant.errors import InputError
from calibrant.evidence.multiplicity import Correction
from calibrant.findings import catalogue, manual
from calibrant.findings.audit import doubts, flaws
from calibrant.findings.finding import Remedy
from calibrant.findings.inflation import sound_method
from calibrant.methods.protocol import Method
from calibrant.nulls import family_of
from calibrant.referee.assessment import Watcher
from calibrant.referee.hypothesis import null_hypothesis
from calibrant.referee.observed import observe
from calibrant.referee.one_table import as_one_table, with_lists
from calibrant.referee.referee import Referee
from calibrant.referee.settings import Settings
from calibrant.report.words import promise
from calibrant.study import Study

__all__ = [
    "Correction",
    "Referee",
    "Remedy",
    "Settings",
    "Watcher",
    "as_one_table",
    "catalogue",
    "claims_on",
    "doubts",
    "failure_on_real_data",
    "flaws",
    "manual",
    "null_hypothesis",
    "promise",
    "settings_of",
    "sound_method",
    "with_lists",
]


def settings_of(options: Mapping[str, Any]) -> Settings:
    """The settings among `options`, which are named as the parameters of `check` are."""
    given: Any = options
    return api.settings_of(given)


def claims_on(study: Study) -> tuple[str, ...]:
    """The claims that the referee can judge on this study."""
    return tuple(family_of(study).claims)


def failure_on_real_data(study: Study, method: Method, settings: Settings) -> str | None:
    """Why the method gives no usable result on the real data, or None. It sees no draw."""
    try:
        with method.prepare(study, settings.level) as runner:
            observed = observe(study, settings, runner, 1)
    except InputError as error:
        return str(error)
    return observed if isinstance(observed, str) else None
