import json
import subprocess
import sys
from unittest.mock import Mock

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import pytest
from click.testing import CliRunner
from numpyro.distributions import Normal
from scipy.stats import norm

import calibrant
from calibrant.core.intervals import Moments
from calibrant.nulls import simulated
from calibrant.report import power as wording
from calibrant_loop.cli import main


def rate(values):
    return Moments.of(values).wilson()


def unit_noise(layout, effects):
    return numpyro.sample("y", Normal(effects[:, None] * layout.x, 1))


@calibrant.jax_method
def z_test(y, design, key):
    """Exact where the noise is 1."""
    contrast = design.x - design.x.mean()
    return 2 * jax.scipy.stats.norm.sf(jnp.abs(y @ contrast) / jnp.linalg.norm(contrast))


def test_power_and_the_detectable_effect_match_theory_after_one_compilation(monkeypatch):
    traces = Mock(wraps=simulated.generate)
    monkeypatch.setattr(simulated, "generate", traces)
    result = calibrant.power(
        method=z_test, model=unit_noise, sizes=[8], claim="pvalue", features=1000, quiet=True
    )
    assert traces.call_count == 1
    row, cut = result.table.loc[8], norm.isf(0.025)
    truth = {
        "power": norm.sf(cut - 2) + norm.cdf(-cut - 2),
        "error": 0.05,
        "detectable": (cut + norm.ppf(0.8)) / 2,
    }
    for name, value in truth.items():  # the interval's whole width is four standard errors
        assert abs(row[name] - value) < row[f"{name}_high"] - row[f"{name}_low"] < 0.1 * value
    assert not list(wording.cautions(result))


def test_a_test_of_cells_is_shown_to_buy_its_power_with_errors():
    result = calibrant.power(
        method=z_test,
        model="log",
        parameters={"noise": 1, "cell_noise": 0.1},
        sizes=[3],
        cells=10,
        effect=3,
        features=200,
        replicates=20,
        quiet=True,
    )
    assert result.table.loc[3, "error_low"] > 0.5
    assert "only with too many false discoveries" in wording.headline(result)


def test_a_method_that_tests_nothing_is_refused():
    silent = calibrant.jax_method(lambda y, design, key: jnp.full(len(y), jnp.nan))
    with pytest.raises(calibrant.InputError, match="no p-value for any feature"):
        calibrant.power(method=silent, model=unit_noise, sizes=[8], features=1000, quiet=True)


def test_intervals_cover_a_rare_loss_and_never_collapse():
    tosses = np.random.default_rng(0).random((1000, 100)) < 0.03
    found = [rate(row.astype(float)) for row in tosses]
    assert np.mean([each.low <= 0.03 <= each.high for each in found]) > 0.95 - 4 * 0.007
    assert rate(np.zeros(100)).high > 0.03


def test_the_command_fits_data_and_writes_once(tmp_path):
    from tests.support import small

    data, samples = small(kind="continuous")
    data.to_csv(tmp_path / "data.csv")
    samples.to_csv(tmp_path / "samples.csv")
    out = tmp_path / "out"
    words = f"power {tmp_path}/data.csv --samples {tmp_path}/samples.csv --test condition"
    words += f" --method t --sizes 6 --replicates 16 --out {out}"
    done = CliRunner().invoke(main, words.split())
    assert done.exit_code == 0, done.output
    assert "Detectable effect" in done.output
    saved, page = json.loads((out / "power.json").read_text()), (out / "report.html").read_text()
    assert saved["format"] == 1 and list(saved["files"]) == ["report.html"]
    assert saved["parameters"]["noise"] == pytest.approx(0.25 * (8 / 7.34) ** 0.5, rel=0.1)
    assert page.count("<svg") == 2 + len(saved["resemblance"]) == 6
    again = CliRunner().invoke(main, words.split())
    assert again.exit_code == 2 and "already holds a run" in again.output


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"sizes": [1]}, "`sizes`"),
        ({"sizes": []}, "`sizes`"),
        ({"effect": 0}, "`effect`"),
        ({"target": 1}, "`target`"),
        ({"claim": "auc"}, "fdr, fwer, pvalue"),
        ({"model": "blk"}, "Did you mean 'bulk'"),
        ({"parameters": {"nois": 1}}, "Did you mean 'noise'"),
        ({"parameters": {"batches": 1.5}}, "whole number"),
        ({"test": "condition"}, "needs DATA"),
        ({"model": lambda layout, effects: effects}, "features by samples"),
        ({"data": "counts.csv", "model": "bulk"}, "With DATA"),
    ],
)
def test_bad_input(options, said):
    with pytest.raises(calibrant.InputError, match=said):
        calibrant.power(method="t", quiet=True, **options)


def test_the_interface_loads_without_numpyro_and_optax():
    code = "import sys, calibrant.api.power; assert not {'numpyro', 'optax'} & {*sys.modules}"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
