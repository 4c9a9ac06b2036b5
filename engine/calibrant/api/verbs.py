"""check, compare and permute."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Unpack

from calibrant import device as devices
from calibrant import permutation
from calibrant.api.options import (
    Sheet,
    StudyOptions,
    TrialOptions,
    load_study,
    running,
    settings_of,
)
from calibrant.errors import InputError
from calibrant.methods.resolve import MethodLike, resolve
from calibrant.permutation import Permuted
from calibrant.referee.comparison import Comparison, side_by_side
from calibrant.referee.referee import Referee
from calibrant.referee.summary import summarise, versions
from calibrant.referee.verdict import Progress, Verdict
from calibrant.report import writer


def check(
    data: Any, samples: Sheet = None, *, method: MethodLike, **options: Unpack[TrialOptions]
) -> Verdict:
    """Measure whether `method` keeps its claim on this study, and return the verdict.

    `data` is a DataFrame of features by samples with its sheet `samples`, an AnnData whose `.obs`
    is the sheet, or the path of either. `method` is a built-in's name, a script, a plain function
    `analyze(data, samples)`, or a `jax_method`. The design is `test`, and optionally `levels`,
    `adjust` and `unit`; `TrialOptions` lists the rest. Nothing is written unless `out` is given.
    """
    study = load_study(data, samples, options, TrialOptions)
    settings, resolved = settings_of(options), resolve(method, options.get("formula"))
    with running(study, options) as (device, out, watcher):
        referee = Referee(study, settings, device, options.get("batch_size"))
        verdict = referee.judge(resolved, watcher, out and out / "evidence")
    if out:
        writer.write(verdict, out)
    return verdict


def compare(
    data: Any,
    samples: Sheet = None,
    *,
    methods: Sequence[MethodLike],
    **options: Unpack[TrialOptions],
) -> Comparison:
    """Check several methods on the same draws. Each verdict is the one that `check` gives."""
    if isinstance(methods, str) or len(methods) < 2:
        raise InputError("A comparison needs at least two methods.")
    study = load_study(data, samples, options, TrialOptions)
    settings = settings_of(options)
    resolved = [resolve(method, options.get("formula")) for method in methods]
    with running(study, options) as (device, out, watcher):
        referee = Referee(study, settings, device, options.get("batch_size"))
        verdicts = [referee.judge(each, watcher, out and out / "evidence") for each in resolved]
        comparison = side_by_side(referee, resolved, verdicts, watcher)
    if out:
        writer.write(comparison, out)
    return comparison


def permute(
    data: Any, samples: Sheet = None, *, permutations: int = 9999, **options: Unpack[StudyOptions]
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
        )
    facts = {"seed": seed, "device": devices.describe(device), "versions": versions()}
    permuted = replace(permuted, provenance={"study": summarise(study), **facts})
    if out:
        writer.write(permuted, out)
    return permuted
