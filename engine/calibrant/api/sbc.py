"""sbc."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import jax
from rich.console import Console

from calibrant import device as devices
from calibrant.api.public import verb
from calibrant.errors import InputError
from calibrant.referee.power import require_whole
from calibrant.referee.sbc import STRIDE, Calibration, calibrate
from calibrant.referee.settings import Settings
from calibrant.report import simulated, writer
from calibrant.report.progress import progress_bar
from calibrant.simulate.ranks import Experiment, Inference, nuts
from calibrant.study.options import Columns


def _names(names: Columns) -> Sequence[str]:
    return [names] if isinstance(names, str) else list(names)


@verb
def sbc(
    model: Callable[..., Any],
    *args: Any,
    kwargs: Mapping[str, Any] | None = None,
    observed: Columns = (),
    parameters: Columns = (),
    infer: Inference | None = None,
    level: float = 0.05,
    risk: float = 0.01,
    seed: int = 0,
    max_replicates: int | None = None,
    batch_size: int = STRIDE,
    device: str | None = None,
    out: str | PathLike[str] | None = None,
    quiet: bool = False,
) -> Calibration:
    """Measure whether inference for the NumPyro program `model(*args, **kwargs)` is calibrated.

    Each replicate draws parameters and data from the prior, and fits them.

    Args:
        model: The NumPyro program.
        args: Its positional arguments.
        kwargs: Its keyword arguments.
        observed: The sites that are data, beside those with `obs=`.
        parameters: The sites to judge. By default, all latent ones.
        infer: A JAX function `infer(key, model, data)` that returns a dict of draws for every
            latent site. By default, NUTS.
        level: How often the intervals and bounds claim to miss the truth.
        max_replicates: When to give up, with ESCALATE.

    >>> import calibrant, jax, numpyro
    >>> from numpyro.distributions import Normal
    >>> def model():
    ...     numpyro.sample("y", Normal(numpyro.sample("mean", Normal(0, 1)), 0.1))
    >>> def too_sure(key, model, data):
    ...     return {"mean": data["y"] + 0.01 * jax.random.normal(key, (100,))}
    >>> calibrant.sbc(model, observed="y", infer=too_sure).verdict
    'REVISE'
    """
    if not callable(model) or not (infer is None or callable(infer)):
        raise InputError("The model must be a NumPyro program, and infer a function.")
    require_whole("batch_size", batch_size, 1)
    settings = Settings("coverage", level, risk, seed, max_replicates=max_replicates)
    chosen = devices.choose(device)
    folder, console = None if out is None else Path(out), Console(stderr=True, quiet=quiet)
    with writer.claimed(folder), jax.default_device(chosen), progress_bar(console) as watcher:
        program = partial(model, *args, **(kwargs or {}))
        experiment = Experiment(program, infer or nuts(), _names(observed), _names(parameters))
        result = calibrate(experiment, settings, chosen, watcher, batch_size)
        if folder:
            simulated.write(result, folder)
    return result
