"""check, compare and permute."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import zip_longest
from os import PathLike
from typing import Any

from rich.console import Console

from calibrant import device as devices
from calibrant import permutation
from calibrant.api.options import (
    CheckOptions,
    Losses,
    Nulls,
    Sheet,
    StudyOptions,
    gathered,
    introduce,
    load_study,
    one_method,
    own_of,
    running,
    settings_of,
)
from calibrant.api.origin import traced
from calibrant.api.parts import PartCounter, studies_of
from calibrant.api.public import verb
from calibrant.errors import InputError
from calibrant.evidence.multiplicity import Correction
from calibrant.methods.custom import as_run_on
from calibrant.methods.defined import defined, file_of
from calibrant.permutation import Permuted
from calibrant.referee.comparison import Comparison, side_by_side
from calibrant.referee.one_table import as_one_table
from calibrant.referee.parts import Parts, pooled
from calibrant.referee.referee import Referee
from calibrant.referee.summary import summarise, versions
from calibrant.referee.verdict import Progress, Verdict
from calibrant.report import writer
from calibrant.runners.resolve import MethodLike, resolve_all
from calibrant.study import Kind, Study
from calibrant.study.options import Columns


def _of_part(options: CheckOptions, study: Study, by: str | None) -> CheckOptions:
    """The options that load this part alone."""
    by = None if study.design.by else by
    where = {**(options.get("where") or {}), **({by: study.sheet[by].iloc[0]} if by else {})}
    levels = None if study.design.interaction or study.design.contrast else study.design.levels
    return {**options, "where": where, "levels": levels}


@verb
def check(
    data: Any,
    samples: Sheet = None,
    *,
    method: MethodLike | None = None,
    by: str | None = None,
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
    formula: str | None = None,
    claim: str = "fdr",
    level: float = 0.05,
    correction: Correction | None = None,
    risk: float = 0.01,
    null: Nulls = (),
    nulls: Nulls = (),
    loss: Losses = (),
    max_replicates: int | None = None,
    resume: bool = False,
    batch_size: int | None = None,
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
) -> Verdict:
    """Measure whether `method` keeps its claim on this study, and return the verdict.

    A tested factor of more than two levels, with no `levels`, is split into each level against the
    reference. Then, or with `by`, the verdict is that of the whole, and its `parts` holds each
    part's own.

    Args:
        by: Give a verdict for each level of this column, such as the cell type. A script that
            returns one table for all the levels, with this column, gets one verdict.

    >>> import calibrant
    >>> from calibrant.simulate.bulk import bulk
    >>> data, samples, _ = bulk((6, 6), 400, effect=1.5, kind="continuous")
    >>> calibrant.check(data, samples, test="condition", method="t").verdict
    'CERTIFY'
    """
    options = gathered(CheckOptions, locals())
    settings, resolved = settings_of(options), one_method(method, options)
    verdicts, skipped, own = {}, {}, own_of(options)
    counter = PartCounter(Console(stderr=True, quiet=quiet))
    with ExitStack() as stack:
        run = None
        one_table = partial(as_one_table, by=by or "", method=resolved, settings=settings)
        for name, study in studies_of(data, samples, options, by, counter.announce, one_table):
            counter.begin(name)
            if isinstance(study, str):
                skipped[name] = study
                continue
            if run:
                introduce(study, options, run[0])
            chosen, folder, watcher = run = run or stack.enter_context(running(study, options))
            referee = Referee(study, settings, chosen, batch_size, own)
            current = as_run_on(resolved, study, settings.level)
            verdict = referee.judge(current, watcher, folder and folder / writer.EVIDENCE)
            verdicts[name] = traced(verdict, study, _of_part(options, study, by), method, resolved)
        if not verdicts:
            raise InputError(f"No part can be checked. {next(iter(skipped.values()))}")
        if counter.whole:
            result: Verdict = Parts.of(verdicts, skipped, counter.whole, pooled(verdicts.values()))
        else:
            result = verdicts[""]
        if folder:
            writer.write(result, folder)
    return result


@verb
def compare(
    data: Any,
    samples: Sheet = None,
    *,
    methods: Sequence[MethodLike] = (),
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
    formula: str | None = None,
    claim: str = "fdr",
    level: float = 0.05,
    correction: Correction | None = None,
    risk: float = 0.01,
    null: Nulls = (),
    nulls: Nulls = (),
    loss: Losses = (),
    max_replicates: int | None = None,
    resume: bool = False,
    batch_size: int | None = None,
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
) -> Comparison:
    """Check several methods on the same draws. Each verdict is the one that `check` gives.

    Args:
        methods: Two or more, each as `check` takes its `method`.

    >>> import calibrant
    >>> from calibrant.simulate.bulk import bulk
    >>> data, samples, _ = bulk((6, 6), 400, effect=1.5, kind="continuous")
    >>> found = calibrant.compare(data, samples, test="condition", methods=["t", "welch"])
    >>> list(found.table["verdict"])
    ['CERTIFY', 'CERTIFY']
    """
    options = gathered(CheckOptions, locals())
    resolved = [] if isinstance(methods, str) else resolve_all(methods, options)
    if len(resolved) < 2:
        raise InputError("A comparison needs at least two methods.")
    study = load_study(data, samples, options, CheckOptions)
    settings, own = settings_of(options), own_of(options)
    with running(study, options) as (chosen, folder, watcher):
        referee = Referee(study, settings, chosen, batch_size, own)
        resolved = [as_run_on(each, study, settings.level) for each in resolved]
        verdicts = [
            referee.judge(each, watcher, folder and folder / writer.EVIDENCE) for each in resolved
        ]
        verdicts = [
            traced(verdict, study, options, given, each)
            for verdict, given, each in zip_longest(verdicts, methods, resolved)
        ]
        comparison = side_by_side(referee, resolved, verdicts, watcher)
        if folder:
            writer.write(comparison, folder)
    return comparison


@verb
def permute(
    data: Any,
    samples: Sheet = None,
    *,
    permutations: int = 9999,
    statistic: str | Callable[..., Any] = "t",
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
    out: str | PathLike[str] | None = None,
    quiet: bool = False,
) -> Permuted:
    """Permutation p-values and max-T for every feature, relabelling as the design allows.

    Args:
        permutations: How many relabellings to try. If there are fewer, all are tried.
        statistic: "t", which is F for a joint test; "wilcoxon"; or a JAX function, or FILE.py:NAME.
            It is called as `statistic(y, x)` with features by samples and each sample's label, and
            returns a number per feature whose absolute value grows with the effect.

    >>> import calibrant
    >>> from calibrant.simulate.bulk import bulk
    >>> data, samples, _ = bulk((6, 6), 400, effect=1.5, kind="continuous")
    >>> len(calibrant.permute(data, samples, test="condition").table)
    400
    """
    options = gathered(StudyOptions, locals())
    study = load_study(data, samples, options, StudyOptions)
    if not study.design.test:
        raise InputError("Permuting needs the tested column: give --test.")
    if isinstance(statistic, str) and file_of(statistic):
        statistic = defined(statistic)
    with running(study, options) as (chosen, folder, watcher):
        permuted = permutation.permute(
            study,
            permutations,
            seed,
            lambda done, total: watcher(Progress("permute", "Relabelling", done, total, ())),
            statistic=statistic,
        )
        facts = {"seed": seed, "device": devices.describe(chosen), "versions": versions()}
        permuted = replace(permuted, provenance={"study": summarise(study), **facts})
        if folder:
            writer.write(permuted, folder)
    return permuted
