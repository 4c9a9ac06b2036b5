import json

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import pytest
from numpyro.distributions import Normal

import calibrant
from calibrant.simulate.ranks import nuts


def model(error, y=None):
    mean = numpyro.sample("mean", Normal())
    numpyro.sample("y", Normal(mean, error), obs=y)


def conjugate(error=0.5, width=1.0, shift=0.0):
    """The exact posterior, unless it is scaled or shifted by some standard deviations."""

    def infer(key, conditioned, data):
        spread = (1 + error**-2) ** -0.5
        z = shift + width * jax.random.normal(key, (100,))
        return {"mean": data["y"] * (spread / error) ** 2 + spread * z}

    return infer


def sbc(infer, error=0.5, **options):
    return calibrant.sbc(model, error, **{"observed": "y", "quiet": True, **options}, infer=infer)


def test_nuts_is_certified_and_its_ranks_are_flat(tmp_path):
    result = calibrant.sbc(model, 0.5, 0.0, infer=nuts(100, 50), quiet=True, out=tmp_path)
    assert result.verdict == "CERTIFY", result
    assert all(check.status == "pass" for check in result.checks)
    expected = result.replicates / 20
    assert np.abs(np.array(result.ranks["mean"]) - expected).max() < 4.5 * expected**0.5
    assert json.loads((tmp_path / "sbc.json").read_text())["verdict"] == "CERTIFY"


@pytest.mark.parametrize(
    ("infer", "code", "said"),
    [
        (conjugate(width=0.7), "inflated-error", "mean is too narrow"),
        (conjugate(shift=0.5), "inflated-error", "mean is too high"),
        (conjugate(width=2.5), "inflated-error", "mean is too wide"),
        (conjugate(error=1e6), "blind-to-signal", "does not follow the data"),
        (conjugate(shift=jnp.nan), "method-fails", "100%"),
    ],
    ids=["overconfident", "biased", "too wide", "the prior", "not finite"],
)
def test_wrong_inference_is_convicted(infer, code, said):
    result = sbc(infer)
    assert (result.verdict, result.findings[0].code) == ("REVISE", code)
    assert said in result.reason


def test_data_that_say_nothing_earn_no_certificate():
    result = sbc(conjugate(error=100), error=100)
    assert result.verdict == "ESCALATE"
    assert "cannot be told from the prior" in result.reason


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"observed": ()}, "observed="),
        ({"observed": "Y"}, "Did you mean 'y'"),
        ({"parameters": "sigma"}, "no parameter 'sigma'"),
        ({"infer": lambda *_: {"mean": 0.0}}, r"'mean' of shape \(draws\)"),
        ({"level": 2}, "level"),
    ],
)
def test_bad_input(options, said):
    with pytest.raises(calibrant.InputError, match=said):
        sbc(**{"infer": conjugate(), **options})
