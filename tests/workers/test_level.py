"""Every form of method is told the level, and Python takes the command line's options."""

import numpy as np
import pytest

import calibrant
from calibrant import external
from tests.support import check, needs_r, run_once, small
from tests.workers.support import study_in, write

PYTHON = """
    def analyze(data, samples):
        return data[[]].assign(pvalue=samples.attrs["level"])
"""
R = 'analyze <- function(data, samples) data[, 1] * 0 + attr(samples, "level")'
SHELL = "sh -c 'test -f {data} -a -f {samples} && printf \"id,p\\ng1,%s\\n\" LEVEL > {out}'"


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("a.py", PYTHON),
        pytest.param("a.R", R, marks=needs_r),
        (None, SHELL.replace("LEVEL", "{level}")),
        (None, SHELL.replace("LEVEL", "$CALIBRANT_LEVEL")),
    ],
    ids=["Python", "R", "placeholder", "environment"],
)
def test_a_method_is_told_the_level(tmp_path, name, code):
    script, command = (write(tmp_path / name, code), None) if name else (None, code)
    result = run_once(external(script, command=command, workers=1), study_in(tmp_path), level=0.2)
    assert np.exp(result.log_p[0]) == pytest.approx(0.2)


def test_each_row_of_a_grid_scores_the_list_for_its_own_level():
    def analyze(data, samples):
        return data[[]].assign(pvalue=0.5, called=np.arange(400) < 100 * samples.attrs["level"])

    data, samples = small(kind="continuous")
    study = {"data": data, "samples": samples, "test": "condition", "null": "relabelled"}
    grid = {"replicates": 2, "sweep": {"level": [0.01, 0.2]}, "scenarios": [study]}
    losses = calibrant.bench({**grid, "methods": [{"method": analyze, "workers": 1}]}, quiet=True)
    assert list(losses.losses["discoveries"]) == [1, 1, 20, 20]


def test_python_takes_the_options_of_the_command_line(tmp_path):
    code = "import time\ndef slow(data, samples):\n    time.sleep(60)"
    method = f"{write(tmp_path / 'own.py', code)}:slow"
    verdict = check(method, timeout=0.1, workers=1, null="labels-kept")
    assert "time limit of 0.1 s" in verdict.reason and verdict.settings.nulls == ("labels-kept",)
    assert "status 7" in check(None, command="sh -c 'exit 7' {data} {samples} {out}").reason
    with pytest.raises(calibrant.InputError, match="outside any sandbox"):
        check(method, sandbox="auto")
