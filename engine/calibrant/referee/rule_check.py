"""The whole check of a decision rule: its calibration, and then near copies of the data."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from calibrant.evidence.rule import Rule
from calibrant.methods.protocol import Method
from calibrant.referee import rules
from calibrant.referee.assessment import Watcher
from calibrant.referee.settings import Settings
from calibrant.referee.twin import special_cased_rule
from calibrant.study import Study


def judge_rule(
    study: Study,
    method: Method,
    rule: Rule,
    settings: Settings,
    device: Any,
    watcher: Watcher | None = None,
    evidence: Path | None = None,
) -> rules.RuleVerdict:
    """Calibrate the rule. If it is then supported, the method must not know the real data."""
    found = rules.calibrate(study, method, rule, settings, device, watcher, evidence)
    row = found.estimate, found.ci_low, found.ci_high
    if found.supported and (why := special_cased_rule(study, method, found.settings, rule, row)):
        return replace(found, status="fail", reason=why)
    return found
