"""A small study, and running a method on draws of it."""

import shutil
import textwrap
import time

import jax
import numpy as np
import pandas as pd
import psutil
import pytest

from calibrant.methods.protocol import Draws
from calibrant.study import Design, load

needs_bubblewrap = pytest.mark.skipif(
    shutil.which("bwrap") is None, reason="bubblewrap is not installed"
)
DESIGN = Design("group", ("wild", "mutant"), adjust=("batch",))


def tables(features=40, samples=8):
    """Counts whose first feature is all zero, and whose next ten are up in the mutants."""
    rng = np.random.default_rng(0)
    ids = [f"s{n}" for n in range(samples)]
    mutant = np.arange(samples) >= samples // 2
    mean = np.repeat(rng.uniform(50, 500, (features, 1)), samples, axis=1)
    mean[0] = 0
    mean[1:11, mutant] *= 6
    counts = rng.poisson(mean * rng.gamma(30, 1 / 30, mean.shape))
    sheet = {"group": np.where(mutant, "mutant", "wild"), "batch": ["a", "b"] * (samples // 2)}
    return (
        pd.DataFrame(counts, [f"g{n}" for n in range(features)], ids),
        pd.DataFrame(sheet, ids).assign(age=np.arange(samples) * 3.5),
    )


def small_study(**size):
    return load(*tables(**size), DESIGN)


def study_in(folder):
    data, sheet = tables()
    data.to_csv(folder / "counts.tsv", sep="\t", index_label="gene")
    sheet.to_csv(folder / "samples.csv", index_label="sample")
    return load(folder / "counts.tsv", folder / "samples.csv", DESIGN)


def write(path, code):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(code))
    return path


def real(study):
    return Draws(study.x[None], None, jax.random.key(0)[None])


def draws(study, count):
    """Draw n has the labels rotated by n places, and n + 1 added to the matrix."""
    x = np.stack([np.roll(study.x, n) for n in range(count)])
    y = np.stack([study.y + n + 1 for n in range(count)])
    return Draws(x, y, jax.random.split(jax.random.key(1), count))


def sums_in_mutants(batch_of_draws):
    return np.einsum("rs,rsf->rf", batch_of_draws.x, batch_of_draws.y)


def run_on(method, study, batch_of_draws=None):
    with method.prepare(study, 0.05) as run:
        return run(real(study) if batch_of_draws is None else batch_of_draws)


def survivors(mark, seconds=5):
    """The live processes with `mark` in their command line, once they have had time to end."""
    deadline = time.monotonic() + seconds
    while True:
        found = [
            process
            for process in psutil.process_iter(["cmdline"])
            if any(mark in word for word in process.info["cmdline"] or ())
        ]
        if not found or time.monotonic() > deadline:
            return found
        time.sleep(0.05)
