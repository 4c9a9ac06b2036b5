import numpy as np
import pytest

from calibrant.errors import InputError
from calibrant.study import load
from calibrant.study.covariates import covariates
from tests.workers.support import DESIGN, tables

DATA, SHEET = tables()
STUDY = load(DATA, SHEET.assign(**{"days old": SHEET["age"] + 1}), DESIGN)


@pytest.mark.parametrize(
    "formula",
    [
        "~ group + I(age + np.savetxt('ran', [1]).__sizeof__())",
        "~ group + {np.savetxt('ran', [1]) or age}",
        "np.savetxt('ran', [1]).__sizeof__() ~ group",
        "~ group + C(batch, levels=np.savetxt('ran', [1]))",
        "~ group + I(`days old`.to_csv('ran'))",
        "~ group + I([age for _ in [1]][0])",
        "~ group + I((lambda: age)())",
        "~ group + C(batch, np)",
    ],
)
def test_a_formula_runs_no_code(formula, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=r"cannot use|no column 'np'"):
        covariates(STUDY, formula)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("terms", "columns"),
    [
        ("batch:age", 3),
        ("C(batch, Treatment('b')) + I(age > 10)", 3),
        ("poly(age, 2)", 3),
        ("bs(age, df=3)", 4),
        ("`days old` + np.log(`days old`) + {-age ** 2 / 2}", 4),
    ],
)
def test_the_listed_transforms_work(terms, columns):
    assert np.shape(covariates(STUDY, f"~ {terms} + group")) == (8, columns)
