"""Nygaard, Rodland and Hovig (2016): ComBat on two batches that split the groups 1:5 and 5:1."""

import jax
import numpy as np

from calibrant.methods.protocol import Draws
from calibrant.methods.resolve import resolve
from calibrant.simulate.bulk import bulk
from calibrant.study import Design, load

REPLICATES, FEATURES = 50, 2000


def false_positive_rate(method, study, y, device):
    """The rate at 0.05 over the null matrices `y`, each one unit of its 95% interval."""
    with jax.default_device(device), method.prepare(study, 0.05) as run:
        keys = jax.random.split(jax.random.key(0), len(y))
        log_p = run(Draws(np.tile(study.x, (len(y), 1)), y, keys)).result.log_p
    rates = np.mean(np.asarray(log_p) <= np.log(0.05), axis=1)
    rate, half = float(rates.mean()), float(1.96 * rates.std(ddof=1) / np.sqrt(len(y)))
    return rate, rate - half, rate + half


def rows(device) -> list[tuple[str, str, float, float, float, str]]:
    """As in the paper: standard normal noise, and such a shift per batch in a tenth of features."""
    table, rng = [], np.random.default_rng(0)
    for samples in (12, 120):
        batch = np.repeat([0, 1, 0, 1], np.array([1, 5, 5, 1]) * samples // 12)
        data, sheet, _ = bulk((samples // 2,) * 2, FEATURES, kind="continuous")
        design = Design("condition", adjust=("batch",), factor=("batch",))
        study = load(data, sheet.assign(batch=batch), design)
        y = rng.standard_normal((REPLICATES, samples, FEATURES), np.float32)
        y[..., : FEATURES // 10] += rng.standard_normal((REPLICATES, 2, FEATURES // 10))[:, batch]
        for name, published in (("combat", "about 0.126"), ("limma", ""), ("ols", "")):
            rate = false_positive_rate(resolve(name), study, y, device)
            table.append((f"{samples} samples, batches split 1:5 and 5:1", name, *rate, published))
    return table
