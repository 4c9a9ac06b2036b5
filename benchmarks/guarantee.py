"""Measures how often a gate decides wrongly, and how long a sound method takes to pass.

    python benchmarks/guarantee.py [--streams 2000] [--length 5000]

The losses are judged by the `SequentialTest` behind every verdict. With the mean exactly at the
bound, both passing and failing are wrong. Each is counted if its evidence ever reaches 1 / risk,
even where the other would have stopped the gate first.
"""

import argparse
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.stats import binomtest

from calibrant.core.sequential import SequentialTest
from calibrant.evidence.betting import FRACTIONS, Side, log_e_value, log_growth

Losses = NDArray[np.float64]
Stream = Callable[[np.random.Generator, float, int, Any], Losses]
"""Given a mean, how many losses to draw, and the log wealth so far (streams by bets)."""

SIDES: tuple[Side, Side] = ("below", "above")


def two_point(rng: np.random.Generator, mean: float, low: Any, high: Any, shape: Any) -> Losses:
    return np.where(rng.random(shape) * (high - low) < mean - low, high, low).astype(np.float64)


def independent(draw: Callable[[np.random.Generator, float, tuple[int, int]], Losses]) -> Stream:
    return lambda rng, mean, count, wealth: draw(rng, mean, (len(wealth), count))


STREAMS: dict[str, Stream] = {
    "Bernoulli": independent(lambda rng, m, shape: two_point(rng, m, 0, 1, shape)),
    "skewed (beta)": independent(lambda rng, m, shape: rng.beta(2 * m, 2 * (1 - m), shape)),
    "nearly constant": independent(lambda rng, m, shape: m * rng.uniform(0.9, 1.1, shape)),
    "steady, rarely 1": independent(lambda rng, m, shape: two_point(rng, m, 0.8 * m, 1, shape)),
    "steady, rarely 0": independent(lambda rng, m, shape: two_point(rng, m, 0, 1.05 * m, shape)),
}


def adversary(side: Side) -> Stream:
    """Near the worst case that the guarantee allows: losses that depend on the gate's own wealth.

    Wealth is wasted by overshooting 1 / risk or by never moving, so this gains in small sure steps
    against a rare ruin, and is as bold as can be while the gate is far behind.
    """

    def draw(rng: np.random.Generator, mean: float, count: int, wealth: Any) -> Losses:
        step = np.where(log_e_value(wealth) < 3, 0.25, 0.03)[:, None]
        if side == "below":
            low, high = np.maximum(mean - step * (1 - mean), 0), np.ones_like(step)
        else:
            low, high = np.zeros_like(step), np.minimum(mean * (1 + step), 1)
        return two_point(rng, mean, low, high, (len(wealth), count))

    return draw


def _losses(
    stream: Stream, mean: float, bound: float, side: Side, shape: tuple[int, int]
) -> Losses:
    """Drawn four at a time, so that an adversary can follow the bets."""
    (streams, length), rng = shape, np.random.default_rng(0)
    wealth, pieces = np.zeros((streams, len(FRACTIONS))), []
    for start in range(0, length, 4):
        pieces.append(stream(rng, mean, min(4, length - start), wealth))
        wealth += log_growth(pieces[-1], bound, side).sum(axis=1)
    return np.concatenate(pieces, axis=1)


def decisions(
    stream: Stream, mean: float, bound: float, side: Side, risk: float, shape: tuple[int, int]
) -> NDArray[np.float64]:
    """After how many losses each stream is first shown to be on `side`; infinity if never."""
    test, none_failed = SequentialTest(bound, risk, risk), np.zeros(shape[1], bool)
    streams = _losses(stream, mean, bound, side, shape)
    ends = (test.update(test.init(), losses, none_failed) for losses in streams)
    return np.array([getattr(evidence, side).shown_at or np.inf for evidence in ends])


def wrong(name: str, bound: float, side: Side, risk: float, shape: tuple[int, int]) -> int:
    stream = adversary(side) if name == "adversary" else STREAMS[name]
    return int(np.isfinite(decisions(stream, bound, bound, side, risk, shape)).sum())


def share(count: int, streams: int) -> str:
    interval = binomtest(count, streams).proportion_ci()
    return f"{count / streams:.4f} ({interval.low:.4f} to {interval.high:.4f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--streams", type=int, default=2000)
    parser.add_argument("--length", type=int, default=5000)
    parser.add_argument("--level", type=float, default=0.05)
    parser.add_argument("--risk", type=float, default=0.01)
    given = parser.parse_args()
    bound, risk, shape = 1.5 * given.level, given.risk, (given.streams, given.length)
    print(f"{shape[0]:,} streams of {shape[1]:,} losses; bound {bound:g}; risk {risk:g}.\n")
    print(
        "| Losses | Wrong pass (95% interval) | Wrong fail (95% interval) "
        f"| Losses to pass at a mean of {given.level:g}: median, 95% |\n| --- | --: | --: | --: |"
    )
    for name in [*STREAMS, "adversary"]:
        cells = [share(wrong(name, bound, side, risk, shape), shape[0]) for side in SIDES]
        needed = ""
        if name in STREAMS:
            when = decisions(STREAMS[name], given.level, bound, "below", risk, shape)
            needed = ", ".join(f"{n:.0f}" for n in np.quantile(when, [0.5, 0.95], method="higher"))
        print(f"| {name} | {' | '.join(cells)} | {needed} |", flush=True)


if __name__ == "__main__":
    main()
