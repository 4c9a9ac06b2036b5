"""Do verdicts hold across seeds?   python -m benchmarks.verdicts [--seeds 20] [--only TEXT]"""

import argparse
from collections import Counter

import numpy as np

from benchmarks.cases import LARGER, PUBLIC, SIMULATED, STUDIES
from calibrant import device
from calibrant.referee.referee import Referee
from calibrant.referee.settings import Settings


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--only", default="")
    parser.add_argument("--device")
    given = parser.parse_args()
    chosen = device.choose(given.device)
    print(f"On {device.describe(chosen)}\n")
    print("| Study and method | Expected | Seeds that agree | Per-test rate | FDR | Replicates |")
    print("| --- | --- | --: | --: | --: | --: |")
    for case in (case for case in PUBLIC + SIMULATED + LARGER if given.only in str(case)):
        study = STUDIES[case.study]()
        verdicts = [
            Referee(study, Settings(case.claim, seed=seed), chosen).judge(case.resolved)
            for seed in range(given.seeds)
        ]
        got = Counter(
            (each.verdict, next((f.code for f in each.findings if f.blocking), None))
            for each in verdicts
        )
        agree = got.pop((case.verdict, case.code), 0)
        rates = [
            np.median(
                [
                    max((c.estimate for c in v.checks if c.name == name), default=np.nan)
                    for v in verdicts
                ]
            )
            for name in ("pvalue", "fdr")
        ]
        runs = np.median([each.replicates for each in verdicts])
        print(
            f"| {case} | {case.verdict} {case.code or ''} | {agree} of {given.seeds} "
            f"{dict(got) or ''} | {rates[0]:.3f} | {rates[1]:.3f} | {runs:.0f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
