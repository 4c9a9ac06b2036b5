"""Do the nulls measure the true error rate?   python -m benchmarks.nulls

The truth is a method's mean over independently simulated studies. Beside it stands what each null
measures from one study alone, averaged over a few such studies.
"""

import argparse
from typing import Any

import numpy as np

from benchmarks.cases import per_million, unnormalised
from benchmarks.worlds import World, simulated
from calibrant import device
from calibrant.claims.fdr import FDR
from calibrant.claims.pvalue import PER_TEST
from calibrant.core.cache import Outcomes
from calibrant.nulls import family_of
from calibrant.referee.settings import Settings
from calibrant.referee.stream import Scenario, Stream
from calibrant.runners.resolve import resolve

SETTINGS: dict[str, tuple[World, list[Any]]] = {
    "3 v 3": (simulated(3, 3), ["voom", "poisson"]),
    "3 v 3, a quarter up": (simulated(3, 3, changed=0.25, rising=1), [per_million]),
    "3 v 3, few reads": (simulated(3, 3, depth=(0.02, 0.02)), ["voom"]),
    "8 v 24": (simulated(8, 24), ["voom", "wilcoxon"]),
    "8 v 24, the 8 noisier": (simulated(8, 24, noise=(2, 1)), ["voom", "welch", "wilcoxon"]),
    "8 v 24, half depth": (simulated(8, 24, depth=(1, 0.5)), ["voom", unnormalised]),
    "8 v 24, a quarter up": (simulated(8, 24, changed=0.25, rising=1), ["voom", per_million]),
    "8 v 24, very dispersed": (simulated(8, 24, noise=(3, 3)), ["voom", "wilcoxon"]),
    "8 v 24, few reads, half depth": (simulated(8, 24, depth=(0.01, 0.005)), ["voom"]),
}


def rates(outcomes: Outcomes) -> str:
    return ", ".join(f"{np.nanmean(loss.of(outcomes)):.3f}" for loss in (PER_TEST, FDR))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=4)
    parser.add_argument("--replicates", type=int, default=256)
    parser.add_argument("--only", default="")
    given = parser.parse_args()
    print("| Study | Method | True rate, FDR | Relabelled | Labels kept |\n" + "| --- " * 5 + "|")
    for name, (world, methods) in SETTINGS.items():
        if given.only not in name:
            continue
        streams = [
            Stream(family_of(world.study(seed)), Settings(), device.choose())
            for seed in range(given.studies)
        ]
        for method in map(resolve, methods):
            with method.prepare(streams[0].study, 0.05) as run:
                cells = [rates(world.outcomes(method, streams[0], given.replicates))]
                for null in streams[0].names:
                    feeds = [stream.reader(Scenario(null, "matched"), run) for stream in streams]
                    each = given.replicates // given.studies
                    cells.append(rates(np.concatenate([feed.take(each) for feed in feeds])))
            print(f"| {name} | {method.identity.name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
