"""sbc."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import jax
from rich.console import Console

from calibrant import device as devices
from calibrant.api.options import Columns
from calibrant.errors import InputError
from calibrant.referee.power import require_whole
from calibrant.referee.sbc import STRIDE, Calibration, calibrate
from calibrant.referee.settings import Settings
from calibrant.report import simulated, writer
from calibrant.report.progress import progress_bar
from calibrant.simulate.ranks import Experiment, Inference, nuts


def _names(names: Columns) -> Sequence[str]:
    return [names] if isinstance(names, str) else list(names)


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

    Each replicate draws parameters and data from the prior, and fits them. The data are the sites
    with `obs=`, and any named in `observed`. `infer(key, model, data)` is a JAX function that
    returns a dict of draws for every latent site; the default is NUTS. `parameters` are the sites
    to judge, by default all latent ones.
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
