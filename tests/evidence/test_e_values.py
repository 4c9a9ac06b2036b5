import jax
import numpy as np
import pytest
from scipy import integrate
from statsmodels.stats.multitest import multipletests

from calibrant import evidence
from calibrant.errors import InputError
from calibrant.evidence.multiplicity import discoveries


@pytest.mark.parametrize("kappa", [0.2, 0.5, 0.9])
def test_a_calibrated_uniform_has_mean_one(kappa):
    assert integrate.quad(evidence.p_to_e, 0, 1, args=(kappa,))[0] == pytest.approx(1)


def test_poppers_calibrator_is_the_default():
    np.testing.assert_allclose(evidence.p_to_e([0, 0.01, 1, np.nan]), [np.inf, 5, 0.5, np.nan])


@pytest.mark.parametrize("p", [1e-12, 0.03, 0.979, 0.981, 1 - 1e-9, 1])
def test_the_mixture_is_the_average_over_kappa(p):
    expected = integrate.quad(lambda kappa: evidence.p_to_e(p, kappa), 0, 1)[0]
    assert evidence.p_to_e_mixture(p) == pytest.approx(expected)
    assert jax.jit(evidence.p_to_e_mixture)(p) == pytest.approx(expected, rel=1e-4)


def test_products_and_averages():
    assert evidence.product([4, 5]) == 20
    assert evidence.product([0, np.inf]) == 0
    assert evidence.product([1e200, 1e200, 1e-300]) == pytest.approx(1e100)
    assert evidence.average([1, 3]) == 2
    assert evidence.average([1, 5, np.inf], weights=[3, 1, 0]) == 2


def test_e_bh_takes_the_largest_k_whose_e_value_reaches_m_over_level_k():
    e = np.random.default_rng(0).lognormal(3, 2, 200)
    ranked = np.sort(e)[::-1]
    k = np.flatnonzero(ranked >= 200 / (0.05 * np.arange(1, 201))).max()
    np.testing.assert_array_equal(evidence.e_bh([*e, np.nan]), [*(e >= ranked[k]), False])
    for k in range(1, 30):
        assert evidence.e_bh([30 / (0.1 * k)] * k + [0] * (30 - k), 0.1).sum() == k


@pytest.mark.parametrize(
    "name", ["p_to_e", "p_to_e_mixture", "e_to_p", "product", "average", "e_bh", "adjust"]
)
def test_jit_and_vmap_agree_with_numpy(name):
    function, values = getattr(evidence, name), np.random.default_rng(0).random((3, 8))
    values = values**-4 if name.startswith("e_") else values
    expected = [function(list(row)) for row in values]
    np.testing.assert_allclose(jax.jit(jax.vmap(function))(values), expected, rtol=1e-4)


@pytest.mark.parametrize(
    ("ours", "theirs"), [("bh", "fdr_bh"), ("holm", "holm"), ("bonferroni", "bonferroni")]
)
def test_corrections_match_statsmodels(ours, theirs):
    p = np.random.default_rng(0).random(300) ** 5
    p[:30], p[30:35], p[35:37], p[37:60] = p[60:90], 0, 1, np.nan
    tested, expected = ~np.isnan(p), np.full(300, np.nan)
    expected[tested] = multipletests(p[tested], method=theirs)[1]
    np.testing.assert_allclose(evidence.adjust(p, ours), expected)
    found = discoveries(jax.numpy.log(p), 0.05, ours)
    np.testing.assert_array_equal(found, expected <= 0.05)


@pytest.mark.parametrize(
    ("name", "given"),
    [
        ("p_to_e", ([1.2],)),
        ("p_to_e", ([0.2], 1)),
        ("p_to_e_mixture", ([-0.1],)),
        ("e_bh", ([-1],)),
        ("e_bh", ([1], 5)),
        ("product", ([np.nan],)),
        ("average", ([],)),
        ("average", ([1, 2], [1])),
        ("average", ([1, 2], [0, 0])),
        ("adjust", ([0.1], "sidak")),
        ("adjust", ([[0.1]],)),
        ("log_e_process", ([0.1], 0.5, "under")),
        ("betting_p_values", ([0.5],)),
        ("besag_clifford_p_values", ([1], 0)),
    ],
)
def test_bad_input(name, given):
    with pytest.raises(InputError):
        getattr(evidence, name)(*given)
