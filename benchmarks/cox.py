"""Whole replicates of `cox` a second, beside R's survival package on the same cores."""

import os
import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.measure import Figures, ours
from benchmarks.replicates import ONE_THREAD, rate, stream_of
from benchmarks.studies import lifetimes
from calibrant import device
from calibrant.simulate.bulk import bulk
from calibrant.study import Design, load


def trial(features: int, samples: int, peers: list[str]) -> Figures:
    data, sheet, _ = bulk((samples // 2, samples // 2), features, kind="continuous")
    sheet = lifetimes(sheet["condition"] == sheet["condition"].iloc[-1])
    figures = ours(rate(stream_of(load(data, sheet, Design("time", event="status"))), "cox"))
    with TemporaryDirectory() as folder:
        data.to_csv(logs := Path(folder) / "logs.csv")
        sheet.to_csv(outcomes := Path(folder) / "samples.csv")
        for peer in peers if shutil.which("Rscript") else ():
            terms = Path(__file__).with_suffix(".R"), peer, logs, outcomes, device.cores()
            command = ["Rscript", *map(str, terms)]
            figures[peer] = float(subprocess.check_output(command, env=os.environ | ONE_THREAD))
    return figures
