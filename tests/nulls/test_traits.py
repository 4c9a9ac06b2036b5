"""Genotypes, from the PLINK files to the verdict, on a simulated pedigree."""

from dataclasses import replace
from math import erfc

import jax
import numpy as np
import pandas as pd
import pytest
from bed_reader import to_bed
from scipy import optimize, stats

from calibrant.claims.pvalue import PER_TEST
from calibrant.device import choose
from calibrant.errors import InputError
from calibrant.nulls.traits import POLYGENIC, Traits
from calibrant.referee.referee import Referee
from calibrant.referee.settings import Settings
from calibrant.referee.stream import Scenario, Stream
from calibrant.runners.resolve import resolve
from calibrant.study import Design, load
from calibrant.study.covariates import covariates
from calibrant.study.plink import read_plink
from calibrant.study.structure import suspects
from tests.support import outcome, run_once

FAMILIES, SIBS, CHROMOSOMES, LENGTH = 15, 16, 8, 60
CHROMOSOME = np.repeat(np.arange(CHROMOSOMES), LENGTH)
DESIGN = Design("phenotype", adjust=("sex",))
BATCH = 32


def write(path, calls, **properties):
    to_bed(path, np.asarray(calls, np.float32), properties=properties)
    return path


@pytest.fixture(scope="module")
def bed(tmp_path_factory):
    """Full sibs, and a trait of heritability 0.6 on which sex has an effect of 2."""
    rng = np.random.default_rng(0)
    shape = FAMILIES, SIBS, 2, CHROMOSOMES, LENGTH
    parents = rng.random((2, FAMILIES, 1, *shape[2:])) < rng.uniform(0.2, 0.8, shape[3:])
    crossed = rng.random(shape) < np.r_[0.5, np.full(LENGTH - 1, 1 / LENGTH)]
    calls = np.where(crossed.cumsum(axis=-1) % 2, *parents).sum(axis=2).reshape(FAMILIES * SIBS, -1)
    genetic = stats.zscore(calls @ rng.normal(size=calls.shape[1]))
    sex = rng.integers(1, 3, len(calls))
    trait = 0.6**0.5 * genetic + 0.4**0.5 * rng.normal(size=len(calls)) + 2 * sex
    path = tmp_path_factory.mktemp("pedigree") / "sibs.bed"
    return write(path, calls, chromosome=CHROMOSOME + 1, sex=sex, pheno=trait)


@pytest.fixture(scope="module")
def study(bed):
    return load(bed, None, DESIGN)


@pytest.fixture(scope="module")
def traits(study):
    return Traits(study)


def draw(traits, planting, start=0):
    indices = np.arange(start, start + BATCH, dtype=np.int32)
    key = jax.random.key(0, impl="philox4x32")
    draws, truth = traits.draw(POLYGENIC, planting, key, indices)
    return np.asarray(draws.x), np.asarray(truth)


def judge(traits, method, **settings):
    referee = Referee(traits.study, Settings(**settings), choose(), BATCH)
    referee.stream = Stream(traits, referee.settings, choose(), BATCH)
    return referee.judge(resolve(method))


def gls(study, variant, covariance):
    """The estimate and the p-value of one variant, in float64."""
    root = np.linalg.cholesky(covariance)
    model = np.linalg.solve(root, np.column_stack([covariates(study), study.y[:, variant]]))
    estimates, (squares,), *_ = np.linalg.lstsq(model, np.linalg.solve(root, study.x))
    df = len(model) - model.shape[1]
    error = np.sqrt(squares / df * np.linalg.inv(model.T @ model)[-1, -1])
    return estimates[-1], 2 * stats.t.sf(abs(estimates[-1]) / error, df)


def reml(study, variants):
    """The trait's covariance, with the kinship of these variants, in float64."""
    scores = stats.zscore(study.y[:, variants].astype(float))
    kinship, fixed = scores @ scores.T / scores.shape[1], covariates(study)

    def covariance(heritability):
        return heritability * kinship + (1 - heritability) * np.eye(len(kinship))

    def deviance(heritability):
        inverse = np.linalg.inv(covariance(heritability))
        information = fixed.T @ inverse @ fixed
        rest = study.x - fixed @ np.linalg.solve(information, fixed.T @ inverse @ study.x)
        logs = np.linalg.slogdet(information)[1] - np.linalg.slogdet(inverse)[1]
        return logs + (len(fixed) - fixed.shape[1]) * np.log(rest @ inverse @ rest)

    return covariance(optimize.minimize_scalar(deviance, bounds=(0, 0.99)).x)


@pytest.mark.parametrize("method", ["regression", "lmm", "lmm(loco=False)"])
def test_scans_match_generalised_least_squares(study, method):
    result, tested = run_once(resolve(method), study), np.flatnonzero(CHROMOSOME == 3)[::6]
    kept = np.flatnonzero(CHROMOSOME != 3) if method == "lmm" else slice(None)
    covariance = np.eye(len(study.x)) if method == "regression" else reml(study, kept)
    estimate, p = np.transpose([gls(study, variant, covariance) for variant in tested])
    np.testing.assert_allclose(result.estimate[tested], estimate, atol=2e-3)
    np.testing.assert_allclose(result.log_p[tested], np.log(p), rtol=0.02, atol=0.02)


def test_draws_keep_the_real_variance_and_covariate_effects(study, traits):
    x = draw(traits, "matched")[0]
    male = np.asarray(study.sheet["sex"] == "male")
    effect = x[:, male].mean(axis=1) - x[:, ~male].mean(axis=1)
    assert traits.heritability == pytest.approx(0.6, abs=0.2)
    assert effect.mean() == pytest.approx(-2, abs=0.3)
    assert x[:, male].var(axis=1).mean() == pytest.approx(study.x[male].var(), rel=0.25)


def test_only_chromosomes_without_a_cause_are_null(traits):
    for planting in ("matched", "standard", "strong"):
        null = (draw(traits, planting)[1] == 0).reshape(BATCH, CHROMOSOMES, LENGTH)
        assert (null.all(axis=2) == null.any(axis=2)).all()
        assert (null.all(axis=2).sum(axis=1) == 6).all()
    assert np.isfinite(draw(traits, "matched")[1]).all()
    assert (np.abs(draw(traits, "strong")[1]) > 0).sum(axis=1).max() == 2
    assert (draw(traits, "none")[1] == 0).all()


def test_a_draw_depends_on_its_index_alone(traits):
    first, later = draw(traits, "matched")[0], draw(traits, "matched", start=5)[0]
    np.testing.assert_allclose(first[5:], later[:-5], atol=1e-5)


@pytest.mark.parametrize(
    ("method", "claim"), [("lmm", "fdr"), ("lmm", "pvalue"), ("lmm(loco=False)", "fwer")]
)
def test_mixed_models_are_certified(traits, method, claim):
    assert judge(traits, method, claim=claim).verdict == "CERTIFY"


@pytest.mark.parametrize(("method", "claim"), [("regression", "fwer"), ("ols", "fdr")])
def test_regression_is_convicted_of_relatedness(traits, method, claim):
    assert outcome(judge(traits, method, claim=claim)) == ("REVISE", "relatedness")


def test_an_uncorrected_mixed_model_is_convicted_of_something_else(traits):
    verdict = judge(traits, "lmm", claim="fwer", correction="none")
    assert outcome(verdict) == ("REVISE", "uncorrected-multiplicity")


def test_a_plain_function_is_convicted_of_relatedness(traits):
    def analyze(data, samples):
        trait = samples["phenotype"] - samples.groupby("sex")["phenotype"].transform("mean")
        r = np.corrcoef(data, trait)[-1, :-1]
        p = [erfc(abs(each) * (len(trait) / 2) ** 0.5) for each in r]
        return pd.DataFrame({"pvalue": p}, data.index)

    assert outcome(judge(traits, analyze)) == ("REVISE", "relatedness")


def with_sites(study, effect, adjust=()):
    """One of two sites miscalls a variant in 16, and its trait is higher by `effect`."""
    rng = np.random.default_rng(1)
    second, data = rng.random(len(study.sheet)) < 0.5, study.data.copy()
    miscalled = data.iloc[::16]
    data.iloc[::16] = miscalled.mask(second & (rng.random(miscalled.shape) < 0.6), 0)
    sheet = study.sheet.assign(
        phenotype=study.sheet["phenotype"] + effect * second,
        site=pd.Categorical(np.where(second, "south", "north")),
        family=pd.Categorical(np.repeat(np.arange(FAMILIES), SIBS)),
    )
    return replace(
        study, data=data, sheet=sheet, design=Design("phenotype", adjust=("sex", *adjust))
    )


def test_an_undeclared_site_stops_a_certificate_if_it_moves_the_trait(study):
    verdict = judge(Traits(with_sites(study, 2)), "lmm")
    assert outcome(verdict) == ("ESCALATE", "undeclared-structure")
    assert verdict.findings[0].remedy.adjust == "site"
    assert not suspects(with_sites(study, 2, ["site"]))
    assert not suspects(with_sites(study, 0))


@pytest.mark.parametrize("spread", [0, 1.5])
def test_families_keep_the_environment_that_they_share_but_not_their_genes(study, spread):
    study = with_sites(study, 0, ["family"])
    shared = spread * stats.zscore(np.random.default_rng(2).normal(size=FAMILIES)).repeat(SIBS)
    study = replace(study, sheet=study.sheet.assign(phenotype=study.sheet["phenotype"] + shared))
    x = draw(Traits(study), "none")[0] - 2 * np.asarray(study.sheet["sex"] == "female")
    means = x.reshape(BATCH, FAMILIES, SIBS).mean(axis=2)
    assert means.var(axis=1).mean() == pytest.approx(spread**2 + 1 / SIBS, abs=0.12, rel=0.35)


def test_without_a_map_only_regression_is_inflated(study):
    table = load(study.data, study.sheet, DESIGN, kind="genotypes")
    stream, rates = Stream(Traits(table), Settings(claim="pvalue"), choose(), BATCH), {}
    for name, source in (("regression", table), ("lmm", table), ("lmm(loco=True)", study)):
        with resolve(name).prepare(source, 0.05) as runner:
            seen = stream.reader(Scenario(POLYGENIC, "matched"), runner).take(4 * BATCH)
        rates[name] = PER_TEST.of(seen).mean()
    assert rates.pop("regression") > 0.15
    assert max(rates.values()) < 0.075


def test_unsupported_questions_are_refused(study):
    for design, words in (
        (Design("sex", ("female", "male")), "case/control"),
        (Design(""), "need a trait"),
        (Design("phenotype", unit="sex"), "no --unit"),
    ):
        with pytest.raises(InputError, match=words):
            Traits(replace(study, design=design))
    with pytest.raises(InputError, match="needs genotypes"):
        run_once("lmm", replace(study, kind="continuous"))


def test_missing_codes_and_calls(tmp_path):
    path = write(tmp_path / "a.bed", [[0, 1], [2, np.nan], [1, 2], [1, 0]], sid=["rs1", "."])
    path.with_suffix(".fam").write_text(
        "f 1 0 0 1 0.5 1\nf 2 0 0 2 -9 2\ng 1 0 0 0 0 0\ng 2 0 0 1 1.5 NA\n"
    )
    data, variants, sheet, notes = read_plink(path)
    assert data.to_numpy().tolist() == [[0, 2, 1, 1], [1, 1, 2, 0]]
    assert list(data.index) == list(variants.index) == ["rs1", "0:0"]
    assert list(data.columns) == ["f_1", "f_2", "g_1", "g_2"]
    assert sheet["sex"].isna().tolist() == [False, False, True, False]
    assert sheet["phenotype2"].isna().tolist() == [False, False, True, True]
    assert "1 missing calls" in notes[0]
    with pytest.raises(InputError, match="no value for f_2"):
        load(path, None, Design("phenotype1"))
    kept = load(path, None, Design("phenotype1"), where={"has_phenotype1": ["yes"]})
    assert kept.sheet["phenotype1"].tolist() == [0.5, 0, 1.5]


@pytest.mark.parametrize(
    ("suffix", "text", "words"),
    [
        (".fam", None, r"needs its \.bim and \.fam"),
        (".fam", "f 1 0 0 1 1\nf 2 0 0 1\n", "Line 2 .* too few fields"),
        (".fam", "f 1 0 0 1 1\nf 1 0 0 1 2\n", "more than once"),
        (".bim", "1 rs1 0 here A G\n", "'here' for its position"),
        (".bim", "1 rs1 0 5 A G\n", "as 1 variants"),
        (".bed", "not genotypes", "Cannot read"),
    ],
)
def test_broken_files_are_named(tmp_path, suffix, text, words):
    path = write(tmp_path / "a.bed", [[0, 1], [2, 1]])
    path.with_suffix(suffix).unlink()
    if text:
        path.with_suffix(suffix).write_text(text)
    with pytest.raises(InputError, match=words):
        read_plink(path)
