"""check, compare and permute."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import zip_longest
from typing import Any, Unpack

from rich.console import Console

from calibrant import device as devices
from calibrant import permutation
from calibrant.api.options import (
    CheckOptions,
    Sheet,
    StudyOptions,
    introduce,
    load_study,
    one_method,
    own_of,
    running,
    settings_of,
)
from calibrant.api.origin import traced
from calibrant.api.parts import PartCounter, studies_of
from calibrant.errors import InputError
from calibrant.methods.custom import as_run_on
from calibrant.permutation import Permuted
from calibrant.referee.comparison import Comparison, side_by_side
from calibrant.referee.parts import Parts
from calibrant.referee.referee import Referee
from calibrant.referee.summary import summarise, versions
from calibrant.referee.verdict import Progress, Verdict
from calibrant.report import writer
from calibrant.runners.resolve import MethodLike, resolve_all
from calibrant.study import Study


def _of_part(options: CheckOptions, study: Study, by: str | None) -> CheckOptions:
    """The options that load this part alone."""
    where = {**(options.get("where") or {}), **({by: study.sheet[by].iloc[0]} if by else {})}
    levels = None if study.design.interaction else study.design.levels
    return {**options, "where": where, "levels": levels}


def check(
    data: Any,
    samples: Sheet = None,
    *,
    method: MethodLike | None = None,
    by: str | None = None,
    **options: Unpack[CheckOptions],
) -> Verdict | Parts:
    """Measure whether `method` keeps its claim on this study, and return the verdict.

    `data` is a DataFrame of features by samples with its sheet `samples`, an AnnData whose `.obs`
    is the sheet, or the path of either. `method` is a built-in's name, a script, a plain function
    `analyze(data, samples)`, a `jax_method`, or FILE.py:FUNCTION; `command` takes its place. The
    design is `test`, and optionally `levels`, `adjust` and `unit`; `CheckOptions` lists the rest.
    Nothing is written unless `out` is given.

    With `by`, or a tested factor of more than two levels and no `levels`, it returns `Parts`: a
    verdict for each level of `by`, and for each level against the reference.
    """
    settings, resolved = settings_of(options), one_method(method, options)
    verdicts, skipped, own = {}, {}, own_of(options)
    counter = PartCounter(Console(stderr=True, quiet=options.get("quiet", False)))
    with ExitStack() as stack:
        run = None
        for name, study in studies_of(data, samples, options, by, counter.announce):
            counter.begin(name)
            if isinstance(study, str):
                skipped[name] = study
                continue
            if run:
                introduce(study, options, run[0])
            device, out, watcher = run = run or stack.enter_context(running(study, options))
            referee = Referee(study, settings, device, options.get("batch_size"), own)
            current = as_run_on(resolved, study, settings.level)
            verdict = referee.judge(current, watcher, out and out / writer.EVIDENCE)
            verdicts[name] = traced(verdict, study, _of_part(options, study, by), method, resolved)
        if not verdicts:
            raise InputError(f"No part can be checked. {next(iter(skipped.values()))}")
        result = verdicts.get("") or Parts(verdicts, skipped)
        if out:
            writer.write(result, out)
    return result


def compare(
    data: Any,
    samples: Sheet = None,
    *,
    methods: Sequence[MethodLike] = (),
    **options: Unpack[CheckOptions],
) -> Comparison:
    """Check several methods on the same draws. Each verdict is the one that `check` gives."""
    resolved = [] if isinstance(methods, str) else resolve_all(methods, options)
    if len(resolved) < 2:
        raise InputError("A comparison needs at least two methods.")
    study = load_study(data, samples, options, CheckOptions)
    settings, own = settings_of(options), own_of(options)
    with running(study, options) as (device, out, watcher):
        referee = Referee(study, settings, device, options.get("batch_size"), own)
        resolved = [as_run_on(each, study, settings.level) for each in resolved]
        verdicts = [
            referee.judge(each, watcher, out and out / writer.EVIDENCE) for each in resolved
        ]
        verdicts = [
            traced(verdict, study, options, given, each)
            for verdict, given, each in zip_longest(verdicts, methods, resolved)
        ]
        comparison = side_by_side(referee, resolved, verdicts, watcher)
        if out:
            writer.write(comparison, out)
    return comparison


def permute(
    data: Any,
    samples: Sheet = None,
    *,
    permutations: int = 9999,
    statistic: str = "t",
    **options: Unpack[StudyOptions],
) -> Permuted:
    """Permutation p-values and max-T for every feature, relabelling as the design allows."""
    study, seed = load_study(data, samples, options, StudyOptions), options.get("seed", 0)
    if not study.design.test:
        raise InputError("Permuting needs the tested column: give --test.")
    with running(study, options) as (device, out, watcher):
        permuted = permutation.permute(
            study,
            permutations,
            seed,
            lambda done, total: watcher(Progress("permute", "Relabelling", done, total, ())),
            statistic=statistic,
        )
        facts = {"seed": seed, "device": devices.describe(device), "versions": versions()}
        permuted = replace(permuted, provenance={"study": summarise(study), **facts})
        if out:
            writer.write(permuted, out)
    return permuted
