"""Which packages the sandbox has, and installing more into a run's own folder."""

import os
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from importlib.metadata import distributions
from pathlib import Path
from tempfile import TemporaryDirectory

from calibrant.runners.sandbox import Host, Job, Outcome, Place, Process, run
from calibrant_loop.blocks.block import Requirement
from calibrant_loop.runs.record import Run

INSTALL_SECONDS = 1800
_LIST = "import importlib.metadata as m; [print(d.name, d.version) for d in m.distributions()]"
_LIST_R = "p <- installed.packages(); writeLines(paste(p[, 1], p[, 3]))"
_INSTALL_R = "p <- commandArgs(TRUE); install.packages(p, 'r'); find.package(p, 'r')"
_USEFUL = {
    "python": "anndata matplotlib numpy pandas pydeseq2 scanpy scikit-learn scipy statsmodels",
    "r": "DESeq2 edgeR ggplot2 glmnet jsonlite limma lme4 MASS Matrix nlme pheatmap Seurat statmod "
    "survival sva",
}


def _key(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


@dataclass
class Stocked:
    """A sandbox that also sees what was installed in the course of a run."""

    place: Place
    run: Run
    permitted: Sequence[str] = ()
    _listed: dict[object, dict[str, str]] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.place.name

    @property
    def python(self) -> str:
        return self.place.python

    @property
    def _folders(self) -> tuple[Path, ...]:
        done = self.run.of("pass", phase="INSTALL", decision="installed")
        return tuple(self.run.folder.resolve() / each["folder"] for each in done)

    def start(self, job: Job) -> Process:
        search = {
            name: os.pathsep.join(str(folder / language) for folder in self._folders)
            for name, language in (("PYTHONPATH", "python"), ("R_LIBS", "r"))
            if self._folders
        }
        inputs, environment = (*job.inputs, *self._folders), {**job.environment, **search}
        return self.place.start(replace(job, inputs=inputs, environment=environment))

    def versions(self, language: str) -> dict[str, str]:
        """Every package that code in this language can load."""
        if (key := (language, self._folders)) not in self._listed:
            command = ("Rscript", "-e", _LIST_R) if language == "r" else (self.python, "-c", _LIST)
            with TemporaryDirectory() as folder:
                outcome = run(self, Job(command, Path(folder).resolve()), seconds=120)
            found = re.findall(r"(?m)^(\S+) (\d\S*)$", outcome.output)
            self._listed[key] = dict(sorted(found)) if outcome.status == 0 else {}
        return self._listed[key]

    def lacks(self, wanted: Requirement) -> bool:
        standard = sys.stdlib_module_names if wanted.language == "python" else ()
        return _key(wanted.name) not in map(_key, (*self.versions(wanted.language), *standard))

    @property
    def useful(self) -> dict[str, object]:
        """What to tell a model that it can use."""
        told: dict[str, object] = {}
        for language, names in _USEFUL.items():
            there, usual = self.versions(language), names.split()
            have = ", ".join(f"{name} {there[name]}" for name in usual if name in there)
            lack = ", ".join(name for name in usual if name not in there)
            told[language] = {"has": have, "lacks": lack} if there else "not available"
        return {**told, "may be installed": ", ".join(self.permitted) or "nothing"}


def install(language: str, names: Sequence[str], folder: Path) -> Outcome:
    """From the user's own registries, on the host. For Python only wheels, which run no code."""
    (folder / language).mkdir()
    if language == "r":
        command = ("Rscript", "-e", _INSTALL_R, *names)
    else:
        # What it brings along comes first on the path, so it must not differ from what is there.
        pins = {f"{each.name}=={each.version}\n" for each in distributions()}
        (folder / "constraints.txt").write_text("".join(sorted(pins)), "utf-8")
        options = "--only-binary", ":all:", "--no-compile", "--constraint", "constraints.txt"
        command = (sys.executable, "-m", "pip", "install", *options, "--target", language, *names)
    return run(Host(), Job(command, folder), INSTALL_SECONDS)
