"""A Python or R script as a method."""

import re
from pathlib import Path

from calibrant.errors import InputError
from calibrant.methods.protocol import Identity
from calibrant.study import Study
from calibrant_loop.workers.arguments import call_task
from calibrant_loop.workers.method import Form
from calibrant_loop.workers.project import Project, absolute, mirrored
from calibrant_loop.workers.task import Task

LANGUAGES = {".py": "A Python", ".r": "An R"}


def script_form(path: Path, writes: str | None, fenced: bool) -> Form:
    language = LANGUAGES.get(path.suffix.lower())
    if language is None:
        raise InputError(f"{path} is not a .py or .R script. Run anything else with --command.")
    script, project = absolute(path), Project.of([path], fenced)
    in_r = path.suffix.lower() == ".r"
    if not any(re.search(rb"\banalyze\b", code) for code in project.code.values()):
        raise InputError(
            f"{path} defines no function analyze(data, samples). Add one, or run the script as it "
            "is by naming the table that it writes: --writes results.csv."
        )

    def task(study: Study, template: Path) -> Task:
        cwd = project.working_folder()
        project.copy(template / "tree", cwd, [study.source.data, study.source.samples])
        orders = {
            "script": [mirrored(script)],
            "cwd": [mirrored(cwd)],
            "packages": project.packages(script),
        }
        return call_task(study, orders, annotate=not in_r)

    return Form(Identity(path.name, f"{language} script.", project.sha256()), task, in_r)
