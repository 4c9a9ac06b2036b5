"""Seconds per run of methods that do next to nothing, at 20,000 features by 12 samples."""

import contextlib
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import jax
import numpy as np
import pandas as pd

from calibrant import external
from calibrant.methods.protocol import Draws
from calibrant.study import Design, load

RUNS = 10
SCRIPTS = {
    "analyze.py": "def analyze(data, samples): return data.sum(axis=1) * 0",
    "analyze.R": "analyze <- function(data, samples) data.frame(pvalue = data[, 1] * 0)",
    "writes.py": "import pandas as pd; open('s.csv'); d = pd.read_csv('d.csv', index_col=0)\n"
    "d[[]].assign(pvalue=0.5).to_csv('out.csv')",
}
FORMS = {
    "analyze, Python": {"method": "analyze.py"},
    "analyze, R": {"method": "analyze.R"},
    "analyze, Python, bubblewrap": {"method": "analyze.py", "sandbox": "bubblewrap"},
    "function": {"method": lambda data, samples: data.sum(axis=1) * 0},
    "--writes, Python": {"method": "writes.py", "writes": "out.csv"},
}


def main() -> None:
    ids = [f"s{n}" for n in range(12)]
    counts = np.random.default_rng(0).poisson(100, (20_000, 12))
    pd.DataFrame(counts, [f"ENSG{n:011}" for n in range(20_000)], ids).to_csv("d.csv")
    pd.DataFrame({"group": ["a", "b"] * 6}, ids).to_csv("s.csv")
    for name, code in SCRIPTS.items():
        Path(name).write_text(code)
    study = load("d.csv", "s.csv", Design("group"))
    keys = jax.random.split(jax.random.key(0), RUNS)
    draws = Draws(np.stack([study.x] * RUNS), np.stack([study.y] * RUNS), keys)
    for name, options in FORMS.items():
        with external(**options, workers=1).prepare(study, 0.05) as run:
            seconds = []
            for _ in range(3):
                began = time.perf_counter()
                errors = run(draws).errors
                seconds.append((time.perf_counter() - began) / RUNS)
                assert not any(errors), errors
        print(f"{name:30}{min(seconds):.3f} s")


if __name__ == "__main__":
    with TemporaryDirectory() as folder, contextlib.chdir(folder):
        main()
