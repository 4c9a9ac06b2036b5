"""Each example runs, and finds a plain effect with the right sign."""

from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from calibrant import external
from tests.support import needs_r
from tests.workers.support import run_on, small_study

EXAMPLES = Path(__file__).parents[1] / "examples"


def needs(package):
    return pytest.mark.skipif(find_spec(package) is None, reason=f"{package} is not installed")


@pytest.mark.parametrize(
    "name",
    [
        *(pytest.param(name, marks=needs_r) for name in ("deseq2.R", "edger.R", "limma.R")),
        pytest.param("pydeseq2_wald.py", marks=needs("pydeseq2")),
        pytest.param("scanpy_wilcoxon.py", marks=needs("scanpy")),
        "scipy_welch.py",
    ],
)
def test_example(name, monkeypatch):
    monkeypatch.setenv("NUMBA_DISABLE_JIT", "1")  # Compiling is most of scanpy's time here.
    batch = run_on(external(EXAMPLES / name, workers=1), small_study(features=200, samples=12))
    assert batch.errors == (None,)
    log_p, estimate = batch.result.log_p[0], batch.result.estimate[0]
    assert (log_p[:10] < np.log(0.01)).all() and (estimate[:10] > 1.5).all()
    assert np.median(log_p[10:]) > np.log(0.01)
