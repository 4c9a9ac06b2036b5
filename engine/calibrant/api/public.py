"""What makes a function a verb: its shared parameters are explained, and it speaks Python."""

import inspect
import re
from collections.abc import Callable
from functools import wraps
from textwrap import fill
from typing import ParamSpec, TypeVar, cast

from calibrant.api.messages import in_python, rewording_errors
from calibrant.errors import unknown
from calibrant.flags import Keywords, Takes, called_with

P = ParamSpec("P")
T = TypeVar("T")

PARAMETERS = {
    "data": "A DataFrame of features by samples, an AnnData, or the path of either.",
    "samples": "The sheet, with a row per sample, or its path. An AnnData has its own.",
    "method": "A built-in's name, a script, a function `analyze(data, samples)`, a `jax_method`, "
    "or FILE.py:FUNCTION.",
    "test": "The tested column, or A:B for an interaction. Without it the method finds its groups.",
    "levels": "The contrast, as the reference level and then the other.",
    "within": "Take the contrast at one level of another factor: {column: value}.",
    "adjust": "Columns that must be adjusted for, such as a batch or a pair.",
    "unit": "The column of the independent units, such as donors.",
    "where": "Keep only these samples: {column: a value or a list of them}.",
    "ignore": "Columns that are no part of the design.",
    "dismiss": "Codes of the audit's doubts that do not apply.",
    "factor": "Columns to read as factors.",
    "numeric": "Columns to read as numbers.",
    "layer": "An AnnData's layer, a worksheet or a strand.",
    "kind": "What the matrix holds, if that was misjudged.",
    "joint": "Whether the question is of any difference among the levels of `test`.",
    "contrast": 'Several contrasts as one family, as in ["B-A", "C-A"].',
    "threshold": "The null is an effect no larger than this: a log2 fold change, or a difference.",
    "sets": "A GMT file. The hypotheses are its sets of features.",
    "abundance": "The hypotheses are the shares of this column's levels, such as cell types.",
    "event": "`test` is a time, which is censored where this column is 0.",
    "formula": 'The model of a built-in or a JAX method, as in "~ batch + condition".',
    "claim": "What the method promises: fdr, fwer or pvalue; for a verdict, coverage or auc too.",
    "level": "The claimed error rate.",
    "correction": "For a method with no list of its own. By default bh for fdr, and holm for fwer.",
    "risk": "The most that the chance of a wrong verdict may be.",
    "null": "Nulls to add: by name, or your own `null(rng, data, samples)`, which returns `(data, "
    "samples, truth)`.",
    "nulls": "Another name for `null`.",
    "loss": "Each `Loss` of your own that must hold too. It takes one replicate's table of results "
    "and its true effects.",
    "max_replicates": "When to give up, with ESCALATE. It counts the replicates of each null.",
    "batch_size": "Replicates per batch. It changes no result.",
    "command": "In place of a method, any program, as in 'tool {data} {samples} {out}'.",
    "writes": "Run a script unchanged, and read this table from it.",
    "sandbox": 'Isolate a script or a command: "auto", "bubblewrap" or "docker".',
    "timeout": "The limit on one run of a script or a command, in seconds.",
    "workers": "How many runs of a script go on at once. By default, one per core.",
    "scheduler": "The address of a Dask scheduler, whose workers then run the replicates.",
    "seed": "It fixes every draw.",
    "device": '"cpu", "gpu" or "tpu". By default, the best that JAX has.',
    "out": "A folder for the results. Without it, nothing is written.",
    "resume": "Whether to continue from what is saved in `out`.",
    "quiet": "Whether to print no progress.",
}


def _explained(function: Callable[..., object], names: list[str]) -> str:
    """Its docstring, with an entry under "Args:" for each parameter that has none."""
    before, _, rest = (inspect.getdoc(function) or "").partition("Args:\n")
    own, gap, after = rest.partition("\n\n")
    missing = (name for name in names if f"    {name}: " not in own)
    shared = (
        fill(f"{name}: {PARAMETERS[name]}", 96, initial_indent=" " * 4, subsequent_indent=" " * 8)
        for name in missing
    )
    return "\n".join([f"{before}Args:", own, *shared]) + gap + after


def _takes(parameter: inspect.Parameter) -> Takes:
    kinds = set(re.findall(r"\w+", str(parameter.annotation)))
    if "bool" in kinds:
        return "nothing"
    return "number" if kinds & {"int", "float"} else "text"


def verb(function: Callable[P, T]) -> Callable[P, T]:
    """Its errors, its result and what it prints name keywords. The files it writes keep flags."""
    parameters = inspect.signature(function).parameters
    names = list(parameters)
    # A message may name an option of another verb, or a key of a grid.
    own: Keywords = {
        **dict.fromkeys(PARAMETERS, "text"),
        **{name: _takes(each) for name, each in parameters.items()},
    }

    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        for name in kwargs.keys() - set(names):
            raise unknown("option", name, names)
        with called_with(own) as keywords, rewording_errors(keywords):
            result = function(*args, **kwargs)
        return cast(T, in_python(result, keywords)) if keywords else result

    if function.__doc__:  # unless Python was told to drop docstrings
        call.__doc__ = _explained(function, names)
    return call
