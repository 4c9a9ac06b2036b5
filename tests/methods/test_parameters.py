"""A JAX method's annotations and array parameters."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import calibrant
from calibrant import InputError
from calibrant.study import Design, load
from tests.support import run_once, small

DATA, SAMPLES = small(kind="continuous")
DATA.iloc[3] = 1.0
STUDY = load(DATA, SAMPLES, Design("condition"))
VALUES = pd.Series(np.random.default_rng(0).uniform(0.1, 0.9, len(DATA)), DATA.index)
EXPECTED = VALUES.drop(DATA.index[3]).to_numpy()


@calibrant.jax_method
def echo(y, design, key, given):
    return given


def pvalues(method):
    return np.exp(run_once(method, STUDY).log_p)


def test_an_annotation_is_matched_by_id_to_the_varying_features():
    strangers = pd.Series([0.5, 0.6], ["other", "other"])
    shuffled = pd.concat([VALUES.drop(DATA.index[3]), strangers]).sample(frac=1, random_state=0)
    np.testing.assert_allclose(pvalues(echo.bind(given=shuffled)), EXPECTED, 1e-5)


def test_a_table_is_a_dict_of_columns_and_each_method_reads_its_own():
    table = pd.DataFrame({"a": VALUES, "b": VALUES / 2})[::-1]
    method = calibrant.jax_method(lambda y, design, key, table, column: table[column])
    np.testing.assert_allclose(pvalues(method.bind(table=table, column="a")), EXPECTED, 1e-5)
    np.testing.assert_allclose(pvalues(method.bind(table=table, column="b")), EXPECTED / 2, 1e-5)


def test_other_values_of_an_array_run_the_same_compiled_program():
    traces = []

    @calibrant.jax_method
    def method(y, design, key, layers):
        traces.append(None)
        return layers["scale"] * layers["p"]

    for scale, count in (1.0, 2), (0.5, 3):  # Once for its hash each time, and once to compile.
        found = pvalues(method.bind(layers={"p": EXPECTED, "scale": scale}))
        np.testing.assert_allclose(found, scale * EXPECTED, 1e-5)
        assert len(traces) == count


def test_the_identity_covers_every_value_and_id_as_they_were_when_bound():
    long = np.zeros(5000)
    first = echo.bind(given=long)
    long[2500] = 1
    others = long, long.reshape(50, 100), VALUES, VALUES.set_axis(VALUES.index[::-1])
    identities = [first.identity, *(echo.bind(given=each).identity for each in others)]
    assert len({each.sha256 for each in identities}) == 5
    assert first.identity == echo.bind(given=np.zeros(5000)).identity
    assert max(len(each.name) for each in identities) < 40


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (VALUES[2:], f"no row for {DATA.index[0]}, {DATA.index[1]}\\."),
        (VALUES.reset_index(drop=True), "none of the data's features"),
        (pd.concat([VALUES, VALUES[:1]]), f"lists {DATA.index[0]} more than once"),
        (VALUES.map(str), "must hold numbers"),
        (np.array([2**40]), "too large for 32 bits"),
        ({"inner": VALUES}, "a parameter of its own"),
    ],
)
def test_a_bad_parameter_is_explained(given, message):
    with pytest.raises(InputError, match=message):
        pvalues(echo.bind(given=given))


def test_an_annotation_is_never_used_unmatched_by_a_method_inside_another():
    inner = echo.bind(given=VALUES)
    with pytest.raises(InputError, match="pass it on as given="):
        pvalues(calibrant.jax_method(lambda y, design, key: inner(y, design, key)))


@pytest.mark.parametrize("column", ["pvalue", "statistic"])
def test_the_studys_own_results_are_refused_as_an_annotation(column):
    values = DATA.drop(DATA.index[3])
    own = stats.ttest_ind(values.loc[:, STUDY.x == 0], values.loc[:, STUDY.x == 1], axis=1)
    with pytest.raises(InputError, match="follows this study's own results"):
        pvalues(echo.bind(given=pd.Series(getattr(own, column), values.index)))


@pytest.mark.parametrize("route", ["bound", "in a matrix", "closed over"])
def test_the_studys_own_results_are_refused_as_an_array(route):
    def method(values):
        if route == "closed over":
            return calibrant.jax_method(lambda y, design, key: y[:, 0] * 0 + values)
        if route == "bound":
            return echo.bind(given=values)
        last = calibrant.jax_method(lambda y, design, key, given: given[:, -1])
        return last.bind(given=np.column_stack([EXPECTED, values]))

    np.testing.assert_allclose(pvalues(method(EXPECTED)), EXPECTED, 1e-5)
    own = stats.ttest_ind(STUDY.y[STUDY.x == 0], STUDY.y[STUDY.x == 1]).pvalue
    with pytest.raises(InputError, match="follows this study's own results"):
        pvalues(method(own))


@pytest.mark.parametrize("spread", [0.3, 1, 3])
def test_exact_knowledge_of_the_true_effects_is_allowed(spread):
    random = np.random.default_rng(0)
    effects = pd.Series(random.normal(0, spread, 4000)).rename(index="g{}".format)
    values = random.normal(size=(4000, 12)) + np.outer(effects, STUDY.x)
    study = load(pd.DataFrame(values, effects.index, DATA.columns), SAMPLES, Design("condition"))
    np.testing.assert_allclose(echo.bind(given=effects).params["given"].on(study), effects, 1e-6)
