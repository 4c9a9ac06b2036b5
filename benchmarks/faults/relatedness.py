"""Relatedness: regression per variant against a mixed model, on heterogeneous stock mice."""

from typing import Any

import jax
import numpy as np
from scipy.stats import chi2, sem

from benchmarks.studies import SHARED
from calibrant.claims.pvalue import PER_TEST
from calibrant.methods import built_in
from calibrant.nulls.traits import POLYGENIC, Traits
from calibrant.referee.observed import observe
from calibrant.referee.settings import Settings
from calibrant.referee.stream import Scenario, Stream
from calibrant.study import Design, load

REPLICATES = 512


def rows(device: Any) -> list[tuple[str, str, float, float, float, str]]:
    """The false positive rate at 0.05 with its 95% interval, and the real trait's inflation."""
    bed = SHARED / "mouse_hs1940" / "mouse_hs1940.bed"
    study = load(bed, None, Design("phenotype1"), where={"has_phenotype1": ["yes"]})
    setting, found = f"mouse_hs1940, {len(study.sheet):,} mice", []
    with jax.default_device(device):
        stream = Stream(Traits(study), Settings(claim="pvalue"), device, batch=64)
        for name in ("regression", "lmm"):
            with built_in()[name].prepare(study, stream.settings.level) as runner:
                real = observe(study, stream.settings, runner, stream.driver.batch)
                feed = stream.reader(Scenario(POLYGENIC, "matched"), runner)
                rates = PER_TEST.of(feed.take(REPLICATES))
            assert not isinstance(real, str), real
            inflation = chi2.isf(real.table["pvalue"].median(), 1) / chi2.median(1)
            rate, half = float(np.mean(rates)), 1.96 * float(sem(rates))
            figure = f"real trait's inflation factor: {inflation:.2f}"
            found.append((setting, name, rate, rate - half, rate + half, figure))
    return found
