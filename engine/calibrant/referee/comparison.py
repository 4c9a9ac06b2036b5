"""Several methods, side by side on the same draws."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass

import jax
import numpy as np
import pandas as pd

from calibrant.methods.protocol import Method
from calibrant.referee.assessment import Watcher
from calibrant.referee.referee import Referee
from calibrant.referee.summary import curves
from calibrant.referee.verdict import Curves, Progress, Verdict


@dataclass(frozen=True)
class Comparison:
    """What `compare` found: each method's verdict, and its rates on the same draws."""

    verdicts: tuple[Verdict, ...]
    shared: tuple[tuple[Curves, ...], ...]
    """Per method and null, on a fixed number of shared draws: stopping early would bias the rates.
    Empty for a method that did not run."""

    @property
    def table(self) -> pd.DataFrame:
        """One row per method, with its error rate and power in the null that is hardest on it."""
        rows = []
        for verdict, nulls in zip(self.verdicts, self.shared, strict=True):
            worst = max(nulls, key=lambda each: each.error, default=None)
            rates = ("null", "error", "error_se", "power", "power_se")
            rows.append(
                {
                    "method": verdict.method.name,
                    "verdict": verdict.verdict,
                    "finding": verdict.codes,
                    "discoveries": verdict.discoveries,
                    **{name: getattr(worst, name, np.nan) for name in rates},
                }
            )
        return pd.DataFrame(rows).set_index("method")


def side_by_side(
    referee: Referee,
    methods: Sequence[Method],
    verdicts: Sequence[Verdict],
    watcher: Watcher | None = None,
) -> Comparison:
    ran = [index for index, verdict in enumerate(verdicts) if verdict.results is not None]
    shared: list[tuple[Curves, ...]] = [()] * len(methods)
    if not ran:
        return Comparison(tuple(verdicts), tuple(shared))
    stream, settings = referee.stream, referee.settings
    found = any(verdict.discoveries for verdict in verdicts)
    with jax.default_device(referee.device), ExitStack() as stack:
        runners = [
            stack.enter_context(methods[index].prepare(referee.study, settings.level))
            for index in ran
        ]
        count = min(32 if any(runner.workers for runner in runners) else 128, settings.budget)
        scenarios = stream.operating(stream.planting(found))
        total = count * len(scenarios)
        for before, scenario in enumerate(scenarios):
            batches = []
            for batch in stream.run(scenario, runners, 0, count):
                batches.append([scored.outcomes for scored in batch])
                if watcher:
                    done = before * count + min(len(batches) * len(batch[0].outcomes), count)
                    watcher(Progress("all methods", "Side by side", done, total, ()))
            for index, parts in zip(ran, zip(*batches, strict=True), strict=True):
                shared[index] += (curves(scenario, np.concatenate(parts)[:count], settings),)
    return Comparison(tuple(verdicts), tuple(shared))
