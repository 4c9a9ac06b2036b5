"""Do the nulls measure the true error rate?   python -m benchmarks.nulls

The truth is a method's mean over independently simulated studies. Beside it stands what each null
measures from one study alone, averaged over a few such studies.
"""

import argparse
from typing import Any

import jax
import numpy as np

from benchmarks.cases import per_million, unnormalised
from calibrant import device
from calibrant.claims.fdr import FDR
from calibrant.claims.outcome import Outcomes, score
from calibrant.claims.pvalue import PER_TEST
from calibrant.methods.protocol import Draws, Runner
from calibrant.methods.resolve import resolve
from calibrant.nulls import family_of
from calibrant.referee.settings import Settings
from calibrant.referee.stream import Feed, Scenario, Stream
from calibrant.simulate.bulk import bulk
from calibrant.study import Design, Study, load

UNEVEN, TINY = {"sizes": (8, 24)}, {"sizes": (3, 3)}
SETTINGS: dict[str, tuple[dict[str, Any], list[Any]]] = {
    "3 v 3": (TINY, ["voom", "poisson"]),
    "3 v 3, a quarter up": ({**TINY, "changed": 0.25, "rising": 1}, [per_million]),
    "3 v 3, few reads": ({**TINY, "depth": (0.02, 0.02)}, ["voom"]),
    "8 v 24": (UNEVEN, ["voom", "wilcoxon"]),
    "8 v 24, the 8 noisier": ({**UNEVEN, "noise": (2, 1)}, ["voom", "welch", "wilcoxon"]),
    "8 v 24, half depth": ({**UNEVEN, "depth": (1, 0.5)}, ["voom", unnormalised]),
    "8 v 24, a quarter up": ({**UNEVEN, "changed": 0.25, "rising": 1}, ["voom", per_million]),
    "8 v 24, very dispersed": ({**UNEVEN, "noise": (3, 3)}, ["voom", "wilcoxon"]),
    "8 v 24, few reads, half depth": ({**UNEVEN, "depth": (0.01, 0.005)}, ["voom"]),
}


def study_of(options: dict[str, Any], seed: int) -> Study:
    data, samples, _ = bulk(seed=seed, **options)
    data.iloc[:, 0] += data.max(axis=1) == data.min(axis=1)  # one shape, so one compilation
    return load(data, samples, Design("condition"))


def true_outcomes(run: Runner, options: dict[str, Any], first: Stream, studies: int) -> Outcomes:
    outcomes = []
    real = first.real(run)
    for start in range(0, studies, first.batch):
        made = [bulk(seed=1000 + start + index, **options) for index in range(first.batch)]
        y = jax.device_put(np.stack([each.data.to_numpy(np.float32).T for each in made]))
        effects = jax.device_put(np.stack([each.effects for each in made]))
        batch = run(Draws(real.x, y, real.key))
        outcomes.append(score(batch, effects, 0.05, "bh"))
    return np.concatenate(outcomes)


def rates(outcomes: Outcomes) -> str:
    return ", ".join(f"{np.nanmean(loss.of(outcomes)):.3f}" for loss in (PER_TEST, FDR))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=4)
    parser.add_argument("--replicates", type=int, default=256)
    parser.add_argument("--only", default="")
    given = parser.parse_args()
    print("| Study | Method | True rate, FDR | Relabelled | Labels kept |\n" + "| --- " * 5 + "|")
    for name, (options, methods) in SETTINGS.items():
        if given.only not in name:
            continue
        streams = [
            Stream(family_of(study_of(options, seed)), Settings(), device.choose())
            for seed in range(given.studies)
        ]
        for method in map(resolve, methods):
            with method.prepare(streams[0].study, 0.05) as run:
                cells = [rates(true_outcomes(run, options, streams[0], given.replicates))]
                for null in streams[0].names:
                    feeds = [Feed(stream, Scenario(null, "matched"), run) for stream in streams]
                    each = given.replicates // given.studies
                    cells.append(rates(np.concatenate([feed.take(each) for feed in feeds])))
            print(f"| {name} | {method.identity.name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
