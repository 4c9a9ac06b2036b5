"""Unfiltered voom on all of yeast48, against independent simulation.   python -m benchmarks.yeast

Each simulated study has negative binomial counts with the real depths, means and dispersions. Its
truth is the real fold changes of the genes that a rank test finds: in those genes, or dealt to
genes at random.
"""

from functools import partial

import numpy as np
from scipy import stats

from benchmarks.nulls import rates
from benchmarks.studies import public
from benchmarks.worlds import World
from calibrant import device
from calibrant.methods import built_in
from calibrant.referee.referee import Referee
from calibrant.referee.settings import Settings
from calibrant.simulate.bulk import Simulated
from calibrant.study import Study


def simulate(study: Study, dealt: bool, seed: int) -> Simulated:
    rng, counts, second = np.random.default_rng(seed), study.y.T.astype(float), study.x == 1
    logs = np.log(counts[(counts > 0).all(axis=1)])
    depth = np.exp(np.median(logs - logs.mean(axis=1, keepdims=True), axis=0))
    scaled = counts / depth
    means = [scaled[:, side].mean(axis=1) + 0.01 for side in (~second, second)]
    p = stats.mannwhitneyu(scaled[:, second], scaled[:, ~second], axis=1).pvalue
    effects = np.log(means[1] / means[0]) * (stats.false_discovery_control(p) <= 0.05)
    fitted = np.where(second, means[1][:, None], means[0][:, None]) * depth
    dispersion = (
        (((counts - fitted) ** 2 - fitted) / fitted**2).mean(axis=1).clip(0.005, 1)[:, None]
    )
    effects = rng.permutation(effects) if dealt else effects
    changed = np.exp(np.outer(effects, study.x)) * depth
    rate = changed * (counts.sum(axis=1) / changed.sum(axis=1))[:, None]
    drawn = rng.poisson(rate * rng.gamma(1 / dispersion, dispersion, rate.shape))
    return Simulated(study.data_with(drawn.T)[study.varying], study.sheet, effects)


def main() -> None:
    study, voom = public("yeast48"), built_in()["voom"]
    referee = Referee(study, Settings(), device.choose())
    for words, dealt in (("in their own genes", False), ("dealt at random", True)):
        outcomes = World(partial(simulate, study, dealt)).outcomes(voom, referee.stream, 64)
        print(f"True false positive rate and FDR, with the effects {words}: {rates(outcomes)}")
    print(referee.judge(voom))


if __name__ == "__main__":
    main()
