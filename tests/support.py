"""What many tests share: the public data sets, R, and running a method once."""

import shutil

import jax
import numpy as np
import pytest

import calibrant
from benchmarks.studies import SHARED, STUDIES, files, public
from calibrant.methods import built_in
from calibrant.methods.protocol import Draws
from calibrant.simulate.bulk import bulk

__all__ = ["SHARED", "STUDIES", "files", "public"]

needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="../shared/data is not there")
needs_r = pytest.mark.skipif(shutil.which("Rscript") is None, reason="R is not installed")


def run_once(method, study, level=0.05):
    """A method's result on the real data, as NumPy arrays over the varying features."""
    method = built_in()[method] if isinstance(method, str) else method
    with method.prepare(study, level) as run:
        batch = run(Draws(jax.numpy.asarray(study.x)[None], None, jax.random.key(0)[None]))
    assert not any(batch.errors), batch.errors
    return jax.tree.map(lambda field: np.asarray(field)[0], batch.result)


def log10_gap(log_p, theirs, share=0.99):
    """The gap in log10 p that holds for a share of the features with p above 1e-10."""
    theirs = np.asarray(theirs, dtype=float)
    used = theirs > 1e-10
    gaps = np.abs(log_p[used] / np.log(10) - np.log10(theirs[used]))
    return np.quantile(np.nan_to_num(gaps, nan=1e9), share)


def small(**options):
    """A simulated study, always of one shape so that tests share compiled programs."""
    data, samples, _ = bulk(**{"sizes": (6, 6), "features": 400, "effect": 1.5, **options})
    return data, samples


def check(method, study=None, **options):
    study = study or small(kind="continuous")
    return calibrant.check(*study, **{"test": "condition", "quiet": True, **options}, method=method)


def outcome(verdict):
    return verdict.verdict, *(finding.code for finding in verdict.findings)
