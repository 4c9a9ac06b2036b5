"""A simulation study whose simulator or methods are in R."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import calibrant
from calibrant import InputError, Loss
from calibrant.runners.resolve import study_function
from tests.support import needs_r

pytestmark = needs_r

SCRIPT = """
simulate <- function(n, lambda = 0) list(data = data.frame(y = rnorm(n, lambda)), truth = lambda)
student <- function(data) t.test(data$y)$p.value
fragile <- function(data) if (data$y[1] > 1) stop("too large") else if (data$y[1] > 0) NA else 1
same <- function(data) data
"""
REJECTS = Loss("rejects", lambda p, truth: p <= 0.05, nominal=0.05)


@pytest.fixture
def script(tmp_path):
    (tmp_path / "study.R").write_text(SCRIPT)
    return tmp_path / "study.R"


def test_r_and_python_methods_share_seeded_draws(script):
    methods = {
        "r": f"{script}:student",
        "scipy": lambda data: stats.ttest_1samp(data["y"], 0).pvalue,
    }
    terms = f"{script}:simulate", methods, [REJECTS, calibrant.Measure("p", lambda p, truth: p)]
    options = {"params": {"n": 5}, "replicates": 32, "quiet": True}
    both = calibrant.estimate(*terms, over={"lambda": [0.0, 9.0]}, **options)
    assert both.differences["mean"].abs().max() < 1e-12
    size, power = both.table.query("method == 'r' and measure == 'rejects'")["mean"]
    assert size < 0.3 and power == 1
    again = calibrant.estimate(*terms, over={"lambda": [0.0]}, **options)
    assert again.table.equals(both.table[:4])


def test_an_error_or_a_missing_value_in_r_is_a_failure(script):
    def simulate(rng):
        return {"y": rng.normal(size=3)}, None

    found = calibrant.certify(simulate, f"{script}:fragile", REJECTS, quiet=True)
    assert found.verdict == "REVISE" and "too large" in found.reason
    assert found.failed / found.replicates > 0.3
    with pytest.raises(InputError, match="Cannot load the function 'absent'"):
        calibrant.certify(simulate, f"{script}:absent", REJECTS)


def test_values_come_back_from_r_as_they_went(script):
    given = {
        "matrix": np.arange(6.0).reshape(2, 3) / 7,
        "parts": (np.array([np.nan, -np.inf, 1e-300]), 'a "b" \\', True, None),
        "table": pd.DataFrame({"g": pd.Categorical(["b", "a"], ["b", "a"]), "y": [0.1, 2]}),
        "named": pd.Series({"a": 0.5, "b": 2.0}),
    }
    back = study_function(f"{script}:same")(given, rng=np.random.default_rng(0))
    assert back["table"].equals(given["table"]) and back["named"].equals(given["named"])
    np.testing.assert_equal([back["matrix"], back["parts"]], [given["matrix"], given["parts"]])
