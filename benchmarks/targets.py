"""The rows of `benchmarks.speed`: the work, and its targets on a CPU and on one H100."""

from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple


class Goal(NamedTuple):
    peer: str | None
    target: float | None
    """A ratio to the peer; or without one, a figure in the row's unit."""
    part: str = ""
    """Which of the trial's figures it is about, if it gives several."""
    note: str = ""


class Row(NamedTuple):
    name: str
    work: str
    unit: str
    trial: str
    """The module and function that measure it."""
    terms: dict[str, Any]
    goals: tuple[Goal, ...]


SECONDS = "s"
_IN_R = {
    "voom": [Goal("limma", 10)],
    "deseq2": [Goal("DESeq2", 15)],
    "edger": [Goal("edgeR", 15), Goal("edgepython", 2)],
}
_QUESTIONS = {
    "joint": "100 samples in 3 groups",
    "contrast": "100 samples in 3 groups, 2 contrasts",
    "threshold": "100 samples",
}
_ON_H100 = {"voom": 5000, "deseq2": 1000, "edger": 1000}


def _row(name: str, work: str, unit: str, trial: str, *goals: Goal, **terms: Any) -> Row:
    if "peers" in terms:
        terms["peers"] = sorted({goal.peer for goal in goals if goal.peer})
    return Row(name, work, unit, trial, terms, goals)


def _on_h100(method: str, samples: int) -> list[Goal]:
    if samples != 100:
        return [Goal(None, None, note="the loop of `check`")]
    notes = {"": "the loop of `check`", "bench ": "a whole `bench`", "check ": "a whole `check`"}
    return [Goal(None, _ON_H100[method], part, note) for part, note in notes.items()]


def rows(gpu: bool, toy: bool) -> Iterator[Row]:
    features = 600 if toy else 20_000
    for samples in (128, 1024):
        goals = [Goal("PyTorch", 4)] if gpu else [Goal("nilearn", 8), Goal("NumPy", 1 / 1.3)]
        yield _row(
            f"permute-{samples}",
            f"Max-T permutations, {samples:,} samples",
            "tests/s",
            "permute.trial",
            *goals,
            features=features,
            samples=samples,
            permutations=255 if toy else 9_999_999 if gpu else 9999,
            peers=...,
        )
    yield _row(
        "permute-f",
        "Max-T permutations of F, 128 samples in 4 groups",
        "tests/s",
        "permute.trial",
        Goal(None, None) if gpu else Goal("SciPy", 10),
        features=features,
        samples=128,
        groups="abcd",
        permutations=255 if toy else 999_999 if gpu else 9999,
        peers=...,
    )
    for method, peers in _IN_R.items():
        for samples in (12, 100):
            yield _row(
                f"{method}-{samples}",
                f"`{method}` replicates, {samples} samples",
                "/s",
                "replicates.trial",
                *(_on_h100(method, samples) if gpu else peers),
                method=method,
                features=features,
                samples=samples,
                whole=(8 if toy else 5000) if gpu and samples == 100 else 0,
                peers=...,
            )
    for question, (method, peers) in product(_QUESTIONS, _IN_R.items()):
        yield _row(
            f"{question}-{method}",
            f"`{method}` replicates with `--{question}`, {_QUESTIONS[question]}",
            "/s",
            "replicates.trial",
            Goal(None, None) if gpu else Goal(peers[0].peer, 10),
            method=method,
            features=features,
            samples=100,
            question=question,
            peers=...,
        )
    yield _row(
        "cox",
        "`cox` replicates, 100 samples",
        "/s",
        "cox.trial",
        *([Goal(None, None)] if gpu else [Goal("coxph", 10), Goal("coxph.fit", 10)]),
        features=features,
        samples=100,
        peers=...,
    )
    cells = 12_000 if toy else 100_000
    if not gpu:
        yield _row(
            "cells",
            f"Per-cell Wilcoxon, {cells:,} cells",
            "/s",
            "cells.trial",
            Goal("illico", 100, note="donors relabelled by `permute`"),
            Goal("illico", 100, "whole ", "reads thinned or redrawn, as in `check`"),
            cells=cells,
            genes=3000 if toy else features,
            peers=...,
        )
    for law in ("negative-binomial", "thinning"):
        goal = Goal(None, 1e10) if gpu else Goal("NumPy", 1)
        work = f"{law.capitalize()} draws"
        yield _row(f"draws-{law}", work, "/s", "draws.trial", goal, law=law, features=features)
    yield _row(
        "check",
        "A cold `calibrant check` of pasilla with `voom`",
        SECONDS,
        "replicates.cold_check",
        Goal(None, 20) if gpu else Goal("limma", 5),
        peers=...,
    )
    if gpu:
        replicates = 8 if toy else 1000
        yield _row(
            "li",
            f"Li 2022: {replicates:,} replicates of four methods, 100 samples, cold",
            SECONDS,
            "replicates.li_2022",
            Goal(None, 30),
            features=features,
            samples=100,
            replicates=replicates,
        )
