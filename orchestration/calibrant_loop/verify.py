"""Checking that a folder of results is as it was written, and that its verdicts come out again."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from calibrant import Verdict
from calibrant import device as devices
from calibrant.errors import InputError
from calibrant.report import record
from calibrant.study import Study
from calibrant.toolkit import outputs
from calibrant.toolkit.folders import located
from calibrant.toolkit.methods import Method, is_built_in, recorded
from calibrant.toolkit.referee import Referee, Settings, as_one_table
from calibrant.toolkit.studies import as_judged, reload
from calibrant_loop.agents import Model
from calibrant_loop.phases.gate import Candidate, Gate, method_in
from calibrant_loop.phases.runtime import Means, Runtime, runtime_for
from calibrant_loop.runs.record import RECORD, Event, Run, changed


def _differences(stored: Verdict, again: Verdict) -> Iterator[str]:
    if (again.verdict, again.blocking) != (stored.verdict, stored.blocking):
        yield f"it is now {again.verdict} {again.codes}".strip()
    first, second = stored.results, again.results
    if first is not None and not (
        second is not None
        and len(first) == len(second)
        and set(first) == set(second)
        # By name, since releases have ordered the columns differently.
        and np.allclose(
            first.astype(float), second[first.columns].astype(float), 1e-3, 1e-6, equal_nan=True
        )
    ):
        yield "its results on the real data differ"


def _earned(run: Run) -> bool:
    """Whether what the folder delivers is what the referee, or the panel, passed."""
    end, top = run.events[-1], json.loads((run.folder / record.VERDICT).read_bytes())
    if top["verdict"] != end["verdict"]:
        return False
    if run.terms["kind"] == "research":
        layers = [] if run.terms["ideation"] else ["CROSS-CHECK", "CLAIM-AUDIT", "PANEL-REVIEW"]
        passed = {e["phase"] for e in run.of("pass") if e["decision"] in ("passed", "accept")}
        return end["verdict"] != "DONE" or passed.issuperset(layers)
    tables = {run.vouched.get(f"{folder}/{record.RESULTS}") for folder in end["judged"]}
    stand = [
        run.of("verdict", folder=folder) and record.read(run.folder / folder).verdict == "CERTIFY"
        for folder in end["judged"]
    ]
    certified = bool(stand) and all(stand)
    delivered = end["files"].get(record.RESULTS) in {None, *tables}
    return delivered and (certified or end["verdict"] != "CERTIFY")


@dataclass
class Verification:
    rerun: bool = False
    seal: str | None = None
    """The one that was printed when the run ended."""
    data: Path | None = None
    samples: Path | None = None
    device: str | None = None
    held: list[str] = field(default_factory=list)
    broken: list[str] = field(default_factory=list)

    def _files(self, folder: Path, files: Mapping[str, str]) -> None:
        self.broken += [f"{folder / name} is changed or gone." for name in changed(folder, files)]

    def _seal(self, seal: str) -> None:
        if self.seal not in (None, seal):
            self.broken.append(f"Its seal is {seal}, and not the one given.")

    def _unchecked(self, why: str) -> None:
        (self.broken if self.rerun else self.held).append(f"Not checked: {why}.")

    def _study(self, origin: Mapping[str, Any]) -> Study | None:
        if origin["data"] or self.data:
            return reload(origin, self.data, self.samples)
        self._unchecked("the data was given in memory. Name its files with --data and --samples")
        return None

    def _verdict(self, folder: Path, method: Method, judge: Callable[[Verdict], Verdict]) -> None:
        stored = record.read(folder)
        if stored.verdict == "CERTIFY" and any(c.gate and c.low > c.high for c in stored.checks):
            self.broken.append(f"{folder} was certified on evidence that contradicts itself.")
        if method.identity.sha256 != stored.method.sha256:
            change = f"The code of {stored.method.name} has changed since {folder}."
            if not is_built_in(method):
                self.broken.append(change)
            elif self.rerun:
                self.held.append(f"{change} This release's was run.")
            else:
                self.broken.append(f"{change} It is built in, so after an upgrade add --rerun.")
        if self.rerun and not self.broken:
            found = list(_differences(stored, judge(stored)))
            self.broken += [f"{folder} was {stored.verdict}, but {each}." for each in found]
            self.held += [] if found else [f"{folder}: {stored.verdict} is reproduced."]

    def _run(self, folder: Path) -> None:
        run = Run(folder)
        if run.torn or not run.events or run.events[-1]["event"] != "end":
            raise InputError(f"{run.path} does not end as a finished run's does. Resume the run.")
        self._seal(run.seal)
        files = run.vouched | run.events[-1]["files"]
        self._files(folder, files)
        added = [path for path in run.loose() if run.name(path) not in files]
        self.broken += [f"{path} is not in the record." for path in added]
        if not self.broken and not _earned(run):
            self.broken.append("Its verdict or results are not those that its record leads to.")
        self.held.append(f"The record has {len(run.events)} events. Its seal is {run.seal}.")
        means = Means(Model(), self.device, quiet=True)
        with runtime_for(nullcontext(Run(folder.resolve())), means) as runtime:
            if run.terms["kind"] == "research":
                return self._research(runtime)
            entry = run.inputs["study"]
            for first in run.of("verdict")[:1]:
                entry = as_judged(entry, record.read(folder / first["folder"]).study)
            if study := self._study(entry):
                for judged in run.of("verdict"):
                    self._attempt(runtime, study, judged)

    def _research(self, runtime: Runtime) -> None:
        from calibrant_loop.research import brief, rerun

        if self.data or self.samples:
            raise InputError("A research run reads its data from the paths in its brief alone.")
        studies = brief.studies_of(runtime.run.inputs)
        if self.rerun and not self.broken:
            self.broken += rerun.differences(runtime, studies)
            self.held.append("Its analyses and their calibrations were run again.")

    def _attempt(self, runtime: Runtime, study: Study, judged: Event) -> None:
        folder, candidate = runtime.run.folder / judged["folder"], Candidate(**judged["candidate"])
        if not candidate.built_in:
            candidate = replace(
                candidate, method=str(located(candidate.method, runtime.run.folder))
            )
        budget = record.read(folder).settings.max_replicates
        settings = Settings(**{**runtime.run.terms["settings"], "max_replicates": budget})
        gate, method = Gate(runtime, study, settings, saving=False), method_in(runtime, candidate)
        self._verdict(folder, method, lambda _: gate.judge(candidate, method, judged["attempt"]))

    def _checked(self, folder: Path, origin: Mapping[str, Any]) -> None:
        """A verdict of `check` or `compare`. Code from a stored path runs only in the sandbox."""
        top = outputs.out_of(folder)
        files = filter(origin.get, ("data", "samples", "sets"))
        paths = {key: located(origin[key], top) for key in files}
        study = self._study(as_judged({**origin, **paths}, record.read(folder).study))
        recipe = origin["method"]
        if not recipe:
            return self._unchecked(f"{folder} rests on a function of the user's")
        method = recorded(recipe, top)
        safe = recorded(recipe, top, sandbox="auto") if self.rerun else method
        if study:
            device = devices.choose(self.device)

            def again(old: Verdict) -> Verdict:
                by = old.study.design.by
                whole = as_one_table(study, by, safe, old.settings) if by else None
                return Referee(whole or study, old.settings, device).judge(safe)

            self._verdict(folder, method, again)

    def _written(self, folder: Path) -> None:
        paths = [folder / name for name in outputs.RECORDS if (folder / name).exists()]
        try:
            saved = json.loads(paths[0].read_bytes())
            files = dict(saved["files"])
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{paths[0]} is damaged.") from error
        self._files(folder, files)
        if "sha256" not in saved:
            raise InputError(f"{paths[0]} has no hash of its own, so only its files are checked.")
        if record.digest(saved) != saved["sha256"]:
            raise InputError(f"{paths[0]} is not as it was written.")
        self._seal(saved["sha256"])
        self.held.append(f"{paths[0]} and its files are unchanged. Its seal is {saved['sha256']}.")
        if "judged" in saved:
            raise InputError(f"{folder / RECORD} is gone.")
        nested = (folder / name for name in files if Path(name).name == record.VERDICT)
        for path in (paths[0], *nested) if not self.broken else ():
            if origin := json.loads(path.read_bytes()).get("origin"):
                self._checked(path.parent, origin)

    def of(self, folder: Path) -> "Verification":
        """Whatever cannot be shown to be unchanged counts as broken."""
        if not any((folder / name).exists() for name in (RECORD, *outputs.RECORDS)):
            raise InputError(f"{folder} holds no results. Give the whole --out folder of a run.")
        try:
            (self._run if (folder / RECORD).exists() else self._written)(folder)
        except InputError as error:
            self.broken.append(str(error))
        return self
