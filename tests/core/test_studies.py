"""estimate and certify, as a user with no genomics meets them."""

import gc
import json
import runpy
import tracemalloc
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import calibrant
from calibrant import InputError, Loss, Measure
from calibrant.core import on_device
from calibrant.core.blocks import RunningMoments, reduce_block
from calibrant.core.intervals import Moments

EXAMPLES = Path(__file__).parents[2] / "examples"
Z = stats.norm.isf(1e-4 / 2)
"""A Monte Carlo check here fails on sound code once in 10,000."""

estimate, certify = (partial(verb, quiet=True) for verb in (calibrant.estimate, calibrant.certify))
VALUE = Measure("value", lambda result, truth: result)
REJECTS = Loss("rejects", lambda result, truth: result <= 0.05, nominal=0.05)


def in_jax(key, scale=1.0):
    return scale * jax.random.uniform(key), 0.0


def in_numpy(rng, scale=1.0):
    return scale * rng.random(), 0.0


def same(data):
    return data


both = pytest.mark.parametrize("simulate", [in_jax, in_numpy])


def assert_near(table, theory):
    assert (np.abs(table["mean"] - theory) <= Z * table["se"]).all(), (table, theory)


def test_the_t_tests_have_the_size_that_theory_gives():
    table = runpy.run_path(str(EXAMPLES / "study_t_tests.py"))["found"].table
    # Given the two sample variances, the difference of the means is normal.
    u, v = (stats.chi2.ppf((np.arange(200) + 0.5) / 200, df) / df for df in (9, 19))

    def size(ratio, method):
        a, b = ratio**2 * u[:, None] / 10, v / 20
        variance, df = a + b, (a + b) ** 2 / (a**2 / 9 + b**2 / 19)
        if method == "pooled":
            variance, df = (90 * a + 380 * b) / 28 * (1 / 10 + 1 / 20), 28
        critical = stats.t.isf(0.025, df) * np.sqrt(variance / (ratio**2 / 10 + 1 / 20))
        return 2 * stats.norm.sf(critical).mean()

    assert list(table) == ["ratio", "method", "measure", "mean", "se", "low", "high"]
    assert_near(table, list(map(size, table["ratio"], table["method"])))


def test_walds_interval_has_its_exact_coverage():
    example = runpy.run_path(str(EXAMPLES / "study_coverage.py"))
    table, counts = example["found"].table.query("measure == 'covers'"), np.arange(41)
    low, high = example["wald"](counts, 40)
    assert_near(
        table, [stats.binom.pmf(counts, 40, p) @ ((low <= p) & (p <= high)) for p in table["p"]]
    )


def test_five_looks_have_the_size_that_theory_gives():
    example, looks = runpy.run_path(str(EXAMPLES / "study_adaptive_trial.py")), np.arange(1, 6)
    table = example["found"].table.query("measure == 'rejects' and effect == 0")
    joint = stats.multivariate_normal(cov=np.minimum.outer(looks, looks), seed=0)
    edges = np.outer(table["critical"], np.sqrt(looks))
    assert_near(table, [1 - joint.cdf(edge, lower_limit=-edge) for edge in edges])
    assert (example["naive"].verdict, example["pocock"].verdict) == ("REVISE", "CERTIFY")
    assert "<td>looks</td>" in example["found"]._repr_html_()
    assert "CERTIFY" in example["pocock"]._repr_html_()


def test_blocks_add_up_to_the_moments_of_all_values_however_far_from_zero():
    values = 1e9 + np.random.default_rng(0).normal(size=(2, 1, 96))
    values[0, 0, ::7] = np.nan
    running = RunningMoments()
    running.add(np.stack([reduce_block(block) for block in np.split(values, 6, axis=-1)]))
    for row, series in enumerate([*values, values[0] - values[1]]):
        assert running.moments(row, 0) == pytest.approx(Moments.of(series[0]), rel=1e-6)


@both
def test_differences_are_paired_and_an_array_gives_a_row_per_element(simulate):
    curve = Measure("below", lambda result, truth: result <= np.array([0.25, 0.5]))
    methods = {"same": same, "shifted": lambda data, by: data + by}
    found = estimate(simulate, methods, [VALUE, curve], params={"by": 0.25}, replicates=1001)
    assert list(found.table["measure"][:3]) == ["value", "below[0]", "below[1]"]
    assert_near(found.table, [0.5, 0.25, 0.5, 0.75, 0, 0.25])
    assert found.table["se"][0] == pytest.approx((12 * 1001) ** -0.5, rel=0.1)
    assert found.table["high"][4] > 0  # a rate that was never seen is not known to be zero
    value = found.differences.iloc[0]
    assert (value["mean"], value["se"]) == pytest.approx((-0.25, 0), abs=1e-6)


def test_a_swept_float_is_not_compiled_again_and_a_cell_keeps_its_draws(monkeypatch):
    traces = []

    def counted(key, scale):
        traces.append(scale)
        return in_jax(key, scale)

    one = estimate(counted, same, VALUE, over={"scale": [2.0]}, replicates=3000).table
    once = len(traces)
    monkeypatch.setattr(on_device.devices, "cores", lambda: 1)
    many = estimate(counted, same, VALUE, over={"scale": [0.5, 1, 2, 3.5]}, replicates=3000).table
    assert len(traces) == 2 * once
    pd.testing.assert_frame_equal(many[2:3].reset_index(drop=True), one, check_exact=True)


def test_a_jax_study_may_branch_on_a_float_and_draw_counts():
    def counts(key, rate):
        return jax.random.poisson(key, rate) if rate > 1 else jax.random.bernoulli(key, rate), None

    found = estimate(counts, same, VALUE, over=pd.DataFrame({"rate": [0.5, 3.0]}), replicates=500)
    assert "host" not in found.device
    assert_near(found.table, [0.5, 3])


def test_memory_and_results_do_not_depend_on_the_number_or_grouping_of_blocks(monkeypatch):
    held, add = [], RunningMoments.add

    def weighed(*terms):
        held.append(tracemalloc.get_traced_memory()[0] if gc.collect(1) >= 0 else 0)
        add(*terms)
        tracemalloc.start()

    expected = estimate(in_jax, same, VALUE, replicates=2_000_000).table
    monkeypatch.setattr(RunningMoments, "add", weighed)
    monkeypatch.setattr(on_device, "_CPU_BATCH", 3)
    try:
        found = estimate(in_jax, same, VALUE, replicates=2_000_000, device="cpu").table
    finally:
        tracemalloc.stop()
    assert max(held) < 1_000_000  # a byte per replicate would be twice that
    assert found.equals(expected) or jax.default_backend() != "cpu"


def test_a_host_method_sees_the_draws_that_a_jax_one_does_and_cannot_change_them():
    def sample(key):
        return jax.random.normal(key, (3,)), None

    def spoiling(data):
        data[:] = 0
        return 0.0

    methods = {"spoiling": spoiling, "jax": lambda data: data.at[1].set(0)[0]}
    on_host = estimate(sample, methods, VALUE, replicates=40)
    traced = estimate(sample, methods["jax"], VALUE, replicates=40)
    assert (on_host.device, traced.device == "the host") == ("the host", False)
    assert on_host.table["mean"][1] == pytest.approx(traced.table["mean"][0], abs=1e-6)


def test_random_numbers_from_outside_the_key_are_never_frozen_into_a_trace():
    def coin(_):
        return np.random.random() < 0.02

    state = np.random.get_state()
    for simulate, method in ((lambda key: (coin(key), None), same), (in_jax, coin)):
        once, again = (estimate(simulate, method, VALUE, replicates=500).table for _ in range(2))
        assert once.equals(again) and 0 < once["mean"][0] < 0.06
    np.random.set_state(state)
    with pytest.raises(InputError, match="gives other draws each time"):
        estimate(lambda key: (np.random.default_rng().random(), None), same, VALUE)


@both
def test_a_methods_random_numbers_are_not_the_simulators(simulate):
    assert_near(
        estimate(simulate, lambda u, key: u * simulate(key)[0], VALUE, replicates=1000).table, 0.25
    )


@both
def test_a_sound_method_is_certified_and_an_inflated_one_is_not(simulate):
    assert certify(simulate, same, [REJECTS]).verdict == "CERTIFY"
    assert certify(simulate, same, [REJECTS], params={"scale": 0.25}).verdict == "REVISE"
    short = certify(simulate, same, [REJECTS], max_replicates=40)
    assert (short.verdict, short.replicates) == ("ESCALATE", 40)


@both
def test_nan_never_helps_a_certificate(simulate):
    xp = jnp if simulate is in_jax else np

    def hiding(p):
        return {"p": xp.where(p < 0.2, np.nan, p)}

    rejects = Loss("rejects", lambda result, truth: result["p"] <= 0.05, nominal=0.05)
    found = certify(simulate, hiding, rejects)
    assert found.verdict == "REVISE" and found.failed and "failed on" in found.reason
    unsaid = Loss("unsaid", lambda p, truth: xp.where(p < 0.2, np.nan, 0), nominal=0.05)
    assert certify(simulate, same, unsaid).verdict == "REVISE"
    with pytest.warns(UserWarning, match="leave them out"):
        failed = estimate(simulate, hiding, rejects, replicates=500).failures["failed"][0]
    assert abs(failed - 100) < Z * 80**0.5


@both
@pytest.mark.parametrize("verb", [estimate, certify])
def test_a_loss_out_of_range_and_a_nan_truth_are_refused(simulate, verb):
    with pytest.raises(InputError, match=r"'gain' gave -0.*from 0 to 1"):
        verb(simulate, same, Loss("gain", lambda u, truth: u - 0.5, nominal=0.05))
    with pytest.raises(InputError, match="a truth that holds NaN"):
        verb(lambda key: (simulate(key)[0], np.nan), same, REJECTS)


def test_a_method_that_raises_is_never_certified():
    def fragile(p, below):
        return 1 / 0 if p < below else p

    for below in (0.1, 2.0):
        found = certify(in_numpy, fragile, REJECTS, params={"below": below})
        assert found.verdict == "REVISE" and "ZeroDivisionError" in found.reason
    with pytest.raises(InputError, match="'fragile' fails on each of the first 32"):
        estimate(in_numpy, fragile, REJECTS, params={"below": 2.0})


def test_an_interrupted_study_resumes_and_a_changed_one_does_not(tmp_path):
    runs, stop = tmp_path / "runs", tmp_path / "stop"

    def study(power, **options):
        def method(u):
            with runs.open("a") as file:
                if stop.exists() and file.tell() > 100:
                    raise KeyboardInterrupt
                file.write(".")
            return u**power

        runs.write_text("")
        return estimate(in_numpy, method, VALUE, replicates=200, **options).table

    stop.touch()
    with pytest.raises(KeyboardInterrupt):
        study(1, out=tmp_path / "out")
    stop.unlink()
    resumed = study(1, out=tmp_path / "out")
    assert 100 < len(runs.read_text()) < 110 and resumed.equals(study(1))
    assert study(2, out=tmp_path / "out").equals(study(2))
    assert json.loads((tmp_path / "out/estimate.json").read_text())["replicates"] == 200


def test_a_jax_study_resumes_by_what_it_computes(tmp_path, monkeypatch):
    def run(power, replicates=3000, **out):
        return estimate(in_jax, lambda u: u**power, VALUE, replicates=replicates, **out).table

    first = run(2, out=tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(on_device.Driver, "run", None)
        assert run(2, out=tmp_path).equals(first)
    assert_near(run(3, out=tmp_path), 1 / 4)
    assert run(2, 2990, out=tmp_path).equals(run(2, 2990))
    with pytest.raises(InputError, match="holds the results of something else"):
        certify(in_jax, same, REJECTS, out=tmp_path)


@pytest.mark.parametrize(
    ("call", "said"),
    [
        (lambda: estimate(in_numpy, same, VALUE, over={"scales": [1]}), "Did you mean 'scale'"),
        (lambda: estimate(in_numpy, same, VALUE, over={"scale": []}), "may be empty"),
        (lambda: estimate(in_numpy, lambda u, by: u, VALUE), "needs the parameter 'by'"),
        (lambda: estimate(in_numpy, lambda u, se: u, VALUE, over={"se": [1]}), "Rename"),
        (lambda: estimate(in_numpy, [same, same], VALUE), "Two methods"),
        (lambda: estimate(in_numpy, same, [same]), "is no measure"),
        (lambda: estimate(in_numpy, same, VALUE, replicates=0.5), "whole number"),
        (lambda: estimate(lambda rng: rng.random(), same, VALUE), r"the pair \(data, truth\)"),
        (lambda: estimate(lambda rng: 1 / 0, same, VALUE), "cannot be run"),
        (lambda: estimate(in_numpy, same, Measure("m", lambda u, _: u[0])), "measure 'm' fails"),
        (lambda: certify(in_numpy, lambda u: object(), REJECTS), "a NaN could hide"),
        (lambda: certify(in_numpy, same, VALUE), "no bound to certify"),
        (lambda: certify(in_numpy, same, []), "is empty"),
        (lambda: Loss("often", same, nominal=0.8), "below 1"),
    ],
)
def test_bad_input_is_named(call, said):
    with pytest.raises(InputError, match=said):
        call()
