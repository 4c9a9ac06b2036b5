"""A fix never advises what the method already does."""

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from calibrant.findings import inflated_error, pseudoreplication
from calibrant.findings.inflation import Inflation
from calibrant.methods.protocol import Draws, Result
from calibrant.study import Design, load
from tests.support import small

pytestmark = pytest.mark.filterwarnings("ignore:Precision loss")  # SciPy, on features with no reads


def failing(study, test, method="f.py", null="relabelled"):
    """A method with an error rate of 20%, which is 5% under any other design."""

    def run(draws):
        p = test(np.asarray(draws.y[0], float))[None]
        return Result(np.log(p), p)

    def rerun(change):
        draws = Draws(jnp.asarray(study.x)[None], jnp.asarray(study.y)[None], None)
        return draws, run(draws), run(change(draws))

    real = pd.DataFrame({"pvalue": 0.5}, study.data.index)
    rates = {"nominal": 0.05, "rate": 0.2, "low": 0.1, "per_test": {null: 4}, "noise_ratio": (1,)}
    known = {"by_unit": False, "follows_design": False, "distribution": np.zeros(1)}
    means = {"rate_under": lambda study: 0.05, "rerun": rerun}
    return Inflation(study, method, "fdr", 0.05, real, 10, "FDR", null, **rates, **known, **means)


def student(y):
    return stats.ttest_ind(*np.split(y, 2)).pvalue


@pytest.mark.parametrize("kind", ["counts", "continuous"])
def test_a_pseudobulk_is_not_told_to_be_one(kind):
    data, samples = small(sizes=(20, 20), kind=kind)
    study = load(data, samples.assign(donor=np.arange(40) // 5), Design("condition", unit="donor"))

    def summed(y):
        return student(y.reshape(8, 5, -1).sum(axis=1))

    assert pseudoreplication.explain(failing(study, student)).remedy.method == "pseudobulk"
    assert not pseudoreplication.explain(failing(study, summed))
    assert inflated_error.explain(failing(study, summed, "pseudobulk")).remedy.method == "reference"


def test_a_method_that_normalises_is_not_told_to():
    study = load(*small(depth=(1, 0.5)), Design("condition"))

    def fix(test):
        return inflated_error.explain(failing(study, test, null="labels-kept")).fix

    assert "Normalise" in fix(lambda y: student(np.log(y + 1) - np.log([[2]] * 6 + [[1]] * 6)))
    assert "Normalise" not in fix(lambda y: student(y / y.sum(axis=1, keepdims=True)))
