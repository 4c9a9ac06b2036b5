"""check_rule, rule_power and combine_rules."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any

from calibrant import device as devices
from calibrant.api.options import (
    ScriptOptions,
    Sheet,
    StudyOptions,
    gathered,
    load_study,
    one_method,
    running,
    several,
)
from calibrant.api.public import verb
from calibrant.errors import InputError
from calibrant.evidence.rule import Rule
from calibrant.evidence.support import Combined, combine, rule_e_value
from calibrant.referee.rule_check import judge_rule
from calibrant.referee.rule_power import RulePower, planned_power
from calibrant.referee.rule_words import require_one_effect
from calibrant.referee.rules import RuleVerdict
from calibrant.referee.settings import Settings
from calibrant.report import simulated, writer
from calibrant.runners.resolve import MethodLike
from calibrant.study import Kind
from calibrant.study.options import Columns, DesignOptions


class _RuleOptions(StudyOptions, ScriptOptions):
    resume: bool


def _require_rule(rule: object) -> None:
    if not isinstance(rule, Rule):
        raise InputError(f"The rule must be a calibrant.Rule, not {rule!r}.")


@verb
def check_rule(
    data: Any,
    samples: Sheet = None,
    *,
    rule: Rule,
    method: MethodLike | None = None,
    test: str | None = None,
    levels: Sequence[object] | None = None,
    within: Mapping[str, object] | None = None,
    adjust: Columns | None = None,
    unit: str | None = None,
    where: Mapping[str, object] | None = None,
    ignore: Columns | None = None,
    dismiss: Columns | None = None,
    factor: Columns | None = None,
    numeric: Columns | None = None,
    layer: str | None = None,
    kind: Kind | None = None,
    joint: bool = False,
    contrast: str | Sequence[str] | None = None,
    threshold: float | None = None,
    sets: str | PathLike[str] | None = None,
    abundance: str | None = None,
    event: str | None = None,
    level: float = 0.05,
    risk: float = 0.01,
    max_replicates: int | None = None,
    resume: bool = False,
    command: str | Sequence[str] | None = None,
    writes: str | None = None,
    sandbox: str | None = None,
    timeout: float | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    seed: int = 0,
    device: str | None = None,
    out: str | PathLike[str] | None = None,
    quiet: bool = False,
) -> RuleVerdict:
    """Apply a decision rule to this study, and measure how often the analysis meets it in error.

    The result's `met` says whether the real data meet the rule, `status` whether that can be
    trusted, and `supported` whether both hold.

    Args:
        rule: What is estimated, and what counts as support.
        method: A script or a function `analyze(data, samples)`. It returns a table of one row,
            indexed "rule", with the columns estimate, ci_low and ci_high.
        level: How often the rule claims to be met when the truth is on its boundary.
        max_replicates: When to give up, as undecided. It counts the replicates of each null.

    >>> import calibrant, pandas as pd
    >>> from calibrant.simulate.bulk import bulk
    >>> data, samples, _ = bulk((6, 6), 400, effect=1.5, kind="continuous")
    >>> def difference(data, samples):
    ...     means = data.loc["g1"].groupby(samples["condition"]).mean()
    ...     return pd.DataFrame({"estimate": means["treated"] - means["control"]}, ["rule"])
    >>> rises = calibrant.Rule("effect", ">", threshold=0, boundary=0, features=["g1"])
    >>> calibrant.check_rule(data, samples, test="condition", method=difference, rule=rises).status
    'fail'
    """
    options = gathered(_RuleOptions, locals())
    _require_rule(rule)
    require_one_effect(options)
    settings = Settings("rule", level, risk, seed, max_replicates=max_replicates)
    resolved, study = one_method(method, options), load_study(data, samples, options, _RuleOptions)
    with running(study, options) as (chosen, folder, watcher):
        evidence = folder and folder / writer.EVIDENCE
        verdict = judge_rule(study, resolved, rule, settings, chosen, watcher, evidence)
        if folder:
            simulated.write(verdict, folder)
    return verdict


@verb
def rule_power(
    data: Any,
    samples: Sheet = None,
    *,
    rule: Rule,
    effect: float,
    test: str | None = None,
    levels: Sequence[object] | None = None,
    within: Mapping[str, object] | None = None,
    adjust: Columns | None = None,
    unit: str | None = None,
    where: Mapping[str, object] | None = None,
    ignore: Columns | None = None,
    dismiss: Columns | None = None,
    factor: Columns | None = None,
    numeric: Columns | None = None,
    layer: str | None = None,
    kind: Kind | None = None,
    joint: bool = False,
    contrast: str | Sequence[str] | None = None,
    threshold: float | None = None,
    sets: str | PathLike[str] | None = None,
    abundance: str | None = None,
    event: str | None = None,
    seed: int = 0,
    device: str | None = None,
) -> RulePower:
    """How often a sound analysis would meet a decision rule, in studies like this one.

    It needs no analysis code, and never uses the real effect.

    Args:
        rule: What is estimated, and what counts as support.
        effect: The true value to assume, on the rule's scale.

    >>> import calibrant
    >>> from calibrant.simulate.bulk import bulk
    >>> data, samples, _ = bulk((6, 6), 400, effect=1.5, kind="continuous")
    >>> rises = calibrant.Rule("effect", ">", 0, 0, null_value=0, features=["g1"])
    >>> calibrant.rule_power(data, samples, test="condition", rule=rises, effect=2).power
    1.0
    """
    options = gathered(DesignOptions, locals())
    _require_rule(rule)
    require_one_effect(options)
    study = load_study(data, samples, options, DesignOptions)
    return planned_power(study, rule, effect, Settings(seed=seed).seed, devices.choose(device))


@verb
def combine_rules(verdicts: Sequence[RuleVerdict]) -> Combined:
    """The evidence of several data sets for one hypothesis, as an e-value.

    An `e_value` of 20 or more rejects, at 0.05, that the hypothesis is false in every data set.
    Studies that share samples are averaged, and `groups` says which those are.

    Args:
        verdicts: What `check_rule` returned for each data set. Leave out none that ran.

    >>> import calibrant
    >>> from calibrant.simulate.bulk import bulk
    >>> data, samples, _ = bulk((6, 6), 400, effect=1.5, kind="continuous")
    >>> rule = calibrant.Rule("auc", ">", threshold=0.9, boundary=0.9)
    >>> once = calibrant.check_rule(data, samples, test="condition", method="classify", rule=rule)
    >>> both = calibrant.combine_rules([once, once])
    >>> once.status, round(both.e_value, 2), both.groups
    ('uncalibrated', 0.22, ((0, 1),))
    """
    verdicts = several(verdicts)
    if not verdicts or not all(isinstance(each, RuleVerdict) for each in verdicts):
        raise InputError("Give a list of the verdicts that check_rule returned.")
    bets = [rule_e_value(each.met, each.status == "pass", each.chance) for each in verdicts]
    return combine([each.study for each in verdicts], bets)
