import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from calibrant.methods.batched import model_of
from calibrant.study import Design, load
from tests.support import log10_gap, needs_r, needs_shared, public, run_once, small


@needs_r
@needs_shared
@pytest.mark.parametrize(
    ("name", "adjust"),
    [
        ("pasilla", ()),
        ("pasilla", ("type",)),
        ("airway", ("celltype",)),
        ("bladderbatch", ()),
        ("bladderbatch", ("batch",)),
    ],
)
def test_p_values_match_r(name, adjust, tmp_path):
    study = public(name)
    study = replace(study, design=replace(study.design, adjust=adjust))
    np.savetxt(tmp_path / "y.txt", study.data[study.varying], fmt="%.10g")
    np.savetxt(tmp_path / "design.txt", model_of(study, 0.05).matrix)
    script = Path(__file__).with_name("limma.R")
    subprocess.run(["Rscript", script, tmp_path, study.kind], check=True)
    for method, theirs in pd.read_csv(tmp_path / "p.csv").items():
        gap = log10_gap(run_once(method, study).log_p, theirs)
        print(f"{name} {adjust} {method}: {gap:.1e}")
        assert gap < 0.02


def test_features_that_a_draw_leaves_empty_are_not_tested_and_change_nothing():
    data, samples = small()
    whole = load(data, samples, Design("condition"))
    fewer = load(data[20:], samples, Design("condition"))
    whole.y[:, :20] = 0
    for method in ("voom", "t"):
        ours = run_once(method, whole).log_p
        assert np.isnan(ours[:20]).all()
        np.testing.assert_allclose(ours[20:], run_once(method, fewer).log_p, rtol=1e-3, atol=1e-3)
