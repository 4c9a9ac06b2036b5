"""Times methods, nulls, claims and commands on inputs that nothing was tuned to.

    python -m benchmarks.wide [--all] [--only WORD ...] [--limit SECONDS] [--replicates N]

Each trial is a fresh process with no compiled programs. The default selection meets each input and
verb. `--all` crosses every method with every input, which takes hours on a CPU.
"""

import argparse
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any, NamedTuple

from benchmarks import process

BULK = "3v3", "5000-samples", "500000-features", "20-covariates", "100-pairs", "tenfold"
SCRIPT = "examples/scipy_welch.py"
_FLAGS = {"methods": "method"}
_STATUS = {0: "done", 2: "refused", 3: "done", 4: "done", None: "**out of time**"}


class Trial(NamedTuple):
    input: str
    verb: str
    options: dict[str, Any]
    python: bool = False

    def __str__(self) -> str:
        words = [self.verb, *_words(self.options)]
        return (
            f"{self.input or 'none'} | `{' '.join(words)}` | {'Python' if self.python else 'CLI'}"
        )


def _words(options: dict[str, Any]) -> Iterator[str]:
    for name, given in options.items():
        for value in given if isinstance(given, list) else [given]:
            if value is not None:
                yield f"--{_FLAGS.get(name, name).replace('_', '-')}"
                yield from () if value is True else (str(value),)


def _check(name: str, method: str, python: bool = False, **options: Any) -> Trial:
    needs = {
        "combat": {"adjust": "batch"},
        "pseudobulk": {"unit": "donor"},
        "cox": {"test": "months", "event": "died"},
        "best-cutpoint": {"test": "months", "event": "died"},
        "smallest-p": {"joint": True},
        "separate-lists": {"contrast": "treated-control"},
        "test-then-cut": {"threshold": 1},
        "classify": {"claim": "auc"},
        "classify-leaky": {"claim": "auc"},
        "cluster-test": {"test": None},
        "count-split": {"test": None},
    }
    return Trial(name, "check", {"method": method, **needs.get(method, {}), **options}, python)


USUAL = [
    Trial("", "methods", {}),
    _check("3v3", "deseq2"),
    _check("3v3", SCRIPT, claim="pvalue"),
    _check("3v3", "cluster-test", python=True),
    Trial("3v3", "power", {"method": "voom", "sizes": 6, "replicates": 20}),
    Trial("3v3", "bench", {}),
    _check("5000-samples", "wilcoxon", python=True, max_replicates=8),
    _check("500000-features", "voom", claim="fwer", max_replicates=8),
    Trial("500000-features", "permute", {}, python=True),
    _check("20-covariates", "limma", claim="coverage"),
    Trial("20-covariates", "compare", {"methods": ["ols", "voom"]}, python=True),
    _check("100-pairs", "pseudobulk", max_replicates=4),
    Trial("tenfold", "permute", {}),
    _check("cells", "pseudobulk"),
    _check("genotypes", "lmm"),
]


def everything() -> Iterator[Trial]:
    from calibrant.methods import built_in

    yield from USUAL
    yield from (Trial("", verb, {}) for verb in ("--help", "explain", "demo"))
    genetic, counting = ["regression", "lmm"], ["propeller", "pooled-chi2"]
    yield from (_check("cells", each, unit="donor", abundance="celltype") for each in counting)
    for python in (False, True):
        yield from (_check("genotypes", method, python) for method in genetic)
        for method in ("pseudobulk", "t", "welch", "wilcoxon", SCRIPT):
            yield _check("cells", method, python, unit="donor")
        yield Trial("cells", "permute", {"unit": "donor"}, python)
        for name in BULK:
            for claim in ("fwer", "pvalue", "coverage"):
                yield _check(name, "limma", python, claim=claim)
            yield Trial(name, "compare", {"methods": ["ols", "voom"]}, python)
            yield Trial(name, "power", {"method": "voom", "replicates": 20}, python)
            yield from (Trial(name, verb, {}, python) for verb in ("permute", "bench"))
    for name in BULK:
        methods = (each for each in (*built_in(), SCRIPT) if each not in (*genetic, *counting))
        yield from (_check(name, each) for each in methods)


def in_python(verb: str, paths: str, options: str) -> None:
    """In the child. Tables are handed over in memory."""
    import pandas as pd

    import calibrant

    given = [pd.read_csv(p, index_col=0) if p.endswith(".csv") else p for p in json.loads(paths)]
    try:
        getattr(calibrant, verb)(*given, **json.loads(options), quiet=True)
    except calibrant.InputError as error:
        print(error)
        sys.exit(2)


def command(trial: Trial, folder: Path, out: str, replicates: int) -> list[object]:
    if not trial.input:
        return [*process.CALIBRANT, trial.verb, *(["--out", out] if trial.verb == "demo" else [])]
    paths, options = [folder / "grid.toml"], {"out": out}
    if trial.verb != "bench":
        paths = [*folder.glob("data.csv"), *folder.glob("samples.csv")]
        paths = paths or [*folder.glob("data.h5ad"), *folder.glob("data.bed")]
        options |= {"test": "phenotype" if trial.input == "genotypes" else "condition"}
        if trial.input == "20-covariates" and trial.options.get("test", True):
            options |= {"adjust": ["batch", *(f"c{number}" for number in range(20))]}
        if trial.input == "100-pairs" and trial.options.get("test", True):
            options |= {"unit": "donor"}
        if replicates and trial.verb in ("check", "compare"):
            options |= {"max_replicates": replicates}
    options |= trial.options
    if trial.python:
        child = "import sys; from benchmarks.wide import in_python; in_python(*sys.argv[1:])"
        given = json.dumps(list(map(str, paths))), json.dumps(options)
        return [sys.executable, "-c", child, trial.verb, *given]
    sheet = {"samples": paths[1:]}
    return [*process.CALIBRANT, trial.verb, paths[0], *_words(sheet | options)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--all", action="store_true")
    parser.add_argument("--only", nargs="+", default=[], help="words that a trial's row must hold")
    parser.add_argument("--limit", type=float, default=120, help="seconds for each trial")
    parser.add_argument("--replicates", type=int, default=32, help="per null; 0 for a whole check")
    parser.add_argument("--inputs", type=Path, help="a folder in which to keep the inputs")
    given = parser.parse_args()
    trials = {str(each): each for each in (everything() if given.all else USUAL)}
    print("| Input | Trial | Through | Outcome | Replicates | Seconds | Peak GiB |")
    print("| --- | --- | --- | --- | --: | --: | --: |", flush=True)
    faults = 0
    with TemporaryDirectory() as scratch:
        for label, trial in trials.items():
            if not all(word in label for word in given.only):
                continue
            folder = (given.inputs or Path(scratch)).resolve() / trial.input
            if not folder.exists():
                folder.mkdir(parents=True)
                writing = sys.executable, "-m", "benchmarks.wide_inputs", trial.input, folder
                if (written := process.run(writing, None)).status:
                    sys.exit(written.output)
            out = mkdtemp(dir=scratch)
            cold = {"JAX_ENABLE_COMPILATION_CACHE": "false"}
            ran = process.run(command(trial, folder, out, given.replicates), given.limit, cold)
            outcome, verdict = _STATUS.get(ran.status, "**crashed**"), Path(out) / "verdict.json"
            record = json.loads(verdict.read_text()) if verdict.exists() else {}
            if outcome != "done":
                print(f"{label}:\n{ran.output[-2000:]}", file=sys.stderr)
            faults += outcome.startswith("*")
            costs = f"{record.get('replicates', '')} | {ran.seconds:.0f} | {ran.peak:.2f}"
            print(f"| {label} | {outcome} | {costs} |", flush=True)
    sys.exit(int(faults > 0))


if __name__ == "__main__":
    main()
