"""A Python or R script as a method: one that defines `analyze`, or one that writes a table."""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path

from calibrant.errors import InputError
from calibrant.methods.protocol import Identity
from calibrant.runners.workers import files
from calibrant.runners.workers.arguments import call_task
from calibrant.runners.workers.inside.exchange import Record
from calibrant.runners.workers.layout import require_writable
from calibrant.runners.workers.method import Form
from calibrant.runners.workers.project import Project, absolute, mirrored
from calibrant.runners.workers.task import Task
from calibrant.study import Study

LANGUAGES = {".py": "A Python", ".r": "An R"}


def _orders(project: Project, script: Path, cwd: Path) -> Record:
    packages = project.packages(script)
    return {"script": [mirrored(script)], "cwd": [mirrored(cwd)], "packages": packages}


def _analyzing(project: Project, script: Path, study: Study, template: Path) -> Task:
    cwd = project.working_folder()
    project.copy(template / "tree", cwd, without=study.source.files)
    return call_task(study, _orders(project, script, cwd), annotate=script.suffix.lower() == ".py")


def _writing(project: Project, script: Path, writes: str, study: Study, template: Path) -> Task:
    data, samples = study.source.data, study.source.samples
    require_writable(study)
    if data is None or (samples is None and not study.in_one_piece):
        raise InputError("--writes needs the matrix and the sheet as the files that it reads.")
    cwd = project.working_folder(absolute(data).parent)
    outputs = files.outputs_of(writes, cwd, study)
    files.refuse_real_paths(project, study, outputs)
    project.copy(template / "tree", cwd, without=[*study.source.files, *outputs])
    for output in outputs:
        (template / "tree" / mirrored(output.parent)).mkdir(parents=True, exist_ok=True)
    if sets := study.source.sets:
        files.give_sets(study, template, files.places_of(sets, project, cwd))
    places = [files.places_of(path, project, cwd) if path else [] for path in (data, samples)]
    task = files.file_task(study, _orders(project, script, cwd), places[0], places[1], outputs)
    return replace(task, must_read=tuple(filter(None, places)), must_spare=tuple(outputs))


def script_form(path: Path, writes: str | None, fenced: bool) -> Form:
    language = LANGUAGES.get(path.suffix.lower())
    if language is None:
        raise InputError(f"{path} is not a .py or .R script. Run anything else with --command.")
    script, project = absolute(path), Project.of([path], fenced)
    in_r, names = path.suffix.lower() == ".r", frozenset(project.strings)
    if writes is not None:
        description = f"{language} script that writes {writes}."
        identity = Identity(path.name, description, project.sha256(writes))
        return Form(identity, partial(_writing, project, script, writes), in_r, names)
    if not any(re.search(rb"\banalyze\b", code) for code in project.code.values()):
        raise InputError(
            f"{path} defines no function analyze(data, samples). Add one, or run the script as it "
            "is by naming the table that it writes: --writes results.csv."
        )
    identity = Identity(path.name, f"{language} script.", project.sha256())
    return Form(identity, partial(_analyzing, project, script), in_r, names)
