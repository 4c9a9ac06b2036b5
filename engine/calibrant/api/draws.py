"""draws."""

from collections.abc import Iterator, Mapping, Sequence
from os import PathLike
from typing import Any, get_args

import jax
import numpy as np
import pandas as pd

from calibrant import device as devices
from calibrant.api.options import Sheet, gathered, load_study
from calibrant.api.public import verb
from calibrant.errors import unknown
from calibrant.nulls import family_of
from calibrant.nulls.signal import Name
from calibrant.referee.power import require_whole
from calibrant.referee.settings import Settings
from calibrant.referee.stream import Scenario, Stream
from calibrant.runners.workers.arguments import arguments
from calibrant.runners.workers.inside.exchange import to_arguments
from calibrant.runners.workers.pool import seeded
from calibrant.study import Kind
from calibrant.study.options import Columns, DesignOptions


@verb
def draws(
    data: Any,
    samples: Sheet = None,
    *,
    count: int = 1,
    null: str | None = None,
    signal: Name = "matched",
    test: str | None = None,
    levels: Sequence[object] | None = None,
    within: Mapping[str, object] | None = None,
    adjust: Columns | None = None,
    unit: str | None = None,
    where: Mapping[str, object] | None = None,
    ignore: Columns | None = None,
    dismiss: Columns | None = None,
    factor: Columns | None = None,
    numeric: Columns | None = None,
    layer: str | None = None,
    kind: Kind | None = None,
    joint: bool = False,
    contrast: str | Sequence[str] | None = None,
    threshold: float | None = None,
    sets: str | PathLike[str] | None = None,
    abundance: str | None = None,
    event: str | None = None,
    seed: int = 0,
    device: str | None = None,
) -> Iterator[tuple[Any, pd.DataFrame, pd.Series]]:
    """The draws on which `check` judges a method, each as `(data, samples, truth)`.

    `data` and `samples` are what `analyze(data, samples)` would be given. `truth` is the planted
    effect of each hypothesis, on the scale that methods report (log2 for counts). Zero marks a
    null one, and NaN one that is not scored.

    Args:
        count: How many draws to give.
        null: Which of the study's nulls to draw from. By default its first, such as "relabelled".
        signal: What to plant: effects like the real ones ("matched"), "standard" or "strong" ones,
            or "none".

    >>> import calibrant
    >>> from calibrant.simulate.bulk import bulk
    >>> counts, sheet, _ = bulk((6, 6), 400)
    >>> for data, samples, truth in calibrant.draws(counts, sheet, test="condition", signal="none"):
    ...     print(data.shape, (truth != 0).sum())
    (400, 12) 0
    """
    options = gathered(DesignOptions, locals())
    require_whole("count", count, 1)
    if signal not in get_args(Name):
        raise unknown("signal", signal, get_args(Name))
    study, chosen = load_study(data, samples, options, DesignOptions), devices.choose(device)
    with jax.default_device(chosen):
        stream = Stream(family_of(study), Settings(seed=seed), chosen)
    if (null := null or stream.names[0]) not in stream.nulls.names:
        raise unknown("null of this study called", null, stream.nulls.names)
    scenario, record = Scenario(null, signal), arguments(study, annotate=True)

    def each() -> Iterator[tuple[Any, pd.DataFrame, pd.Series]]:
        size = stream.driver.batch
        for first in range(0, count, size):
            with jax.default_device(chosen):
                batch, effects = stream.draw(scenario, first, size)
            wanted = np.asarray(effects)[: count - first]
            for (draw, _), effect in zip(seeded(batch), wanted, strict=False):
                truth = pd.Series(0.0, study.hypotheses.index, name="truth")
                truth[study.hypotheses.testable] = effect
                yield *to_arguments(record(draw)), truth

    return each()
