"""Any program as a method: a command line with places for the files. No shell reads it."""

import os
import re
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

from calibrant.errors import InputError
from calibrant.methods.protocol import Identity
from calibrant.runners.workers import files
from calibrant.runners.workers.layout import require_writable
from calibrant.runners.workers.method import Form
from calibrant.runners.workers.project import CODE, Project, absolute, mirrored, same_file
from calibrant.runners.workers.task import Task
from calibrant.study import Study

EXAMPLE = "'tool {data} {samples} {out}'"
OPERATORS = {"|", "||", "&&", ";", "<", ">", ">>", "2>"}


def _words(command: str, writes: str | None) -> list[str]:
    try:
        words = shlex.split(command)
    except ValueError as error:
        raise InputError(f"Cannot read --command: {error}.") from error
    if "{data}" not in command:
        raise InputError(f"--command needs {{data}}, as in {EXAMPLE}.")
    if ("{out}" in command) == (writes is not None):
        raise InputError(f"--command needs either {{out}}, as in {EXAMPLE}, or --writes.")
    if used := OPERATORS.intersection(words):
        raise InputError(
            f"No shell reads --command, so '{min(used)}' has no effect. "
            "Write: sh -c 'tool {data} {samples} > {out}'."
        )
    return words


def _is_script(name: str) -> bool:
    if not os.path.isfile(name):  # noqa: PTH113 (Path.is_file raises on a long word)
        return False
    with Path(name).open("rb") as file:
        return Path(name).suffix.lower() in CODE or file.read(2) == b"#!"


def _stand_in(stem: str, source: Path | None, default: str) -> Path:
    """A name of our own, safe even in a shell, with the suffixes that tell a tool the format."""
    suffixes = re.search(r"(\.[A-Za-z0-9]+){0,2}\Z", source.name) if source else None
    return Path("/calibrant", stem + (suffixes[0] if suffixes else default))


def command_form(command: str, writes: str | None, fenced: bool) -> Form:
    words = _words(command, writes)
    names = list(dict.fromkeys(part for word in words for part in (word, *re.split("[ =]", word))))
    scripts = [name for name in names if _is_script(name)]
    if words[0] not in scripts and not fenced:
        if shutil.which(words[0]) is None:
            raise InputError(f"--command starts with '{words[0]}', which is not a program here.")
        words[0] = str(absolute(words[0])) if "/" in words[0] else words[0]
    project = replace(Project.of(map(Path, scripts), fenced), words=tuple(filter(None, names)))
    cwd = Path.cwd()

    def task(study: Study, template: Path) -> Task:
        source = study.source
        require_writable(study)
        if "{samples}" not in command and not study.in_one_piece:
            raise InputError(f"--command needs {{samples}}, as in {EXAMPLE}.")
        for name in project.words:
            if any(same_file(Path(name), file) for file in source.files):
                raise InputError(
                    f"--command names {name}, your real file. Write {{data}} or {{samples}}."
                )
        outputs = files.outputs_of(writes, cwd, study) if writes else [Path("/calibrant/out.csv")]
        files.refuse_real_paths(project, study, outputs)
        project.copy(template / "tree", cwd, without=[*source.files, *outputs])
        data = _stand_in("data", source.data, ".csv" if source.annotated is None else ".h5ad")
        samples = _stand_in("samples", source.samples, ".csv")
        places = {"{data}": data, "{samples}": samples, "{out}": outputs[0]}
        if source.sets:
            places["{sets}"] = _stand_in("sets", source.sets, ".gmt")
            files.give_sets(study, template, [places["{sets}"]])
        places |= {name: absolute(name) for name in scripts if name.startswith("/")}
        pattern = re.compile("|".join(map(re.escape, places)))
        line = [pattern.sub(lambda found: f"{{tree}}{places[found[0]]}", word) for word in words]
        orders = {"command": line, "cwd": [mirrored(cwd)], "packages": []}
        return files.file_task(study, orders, [data], [samples], outputs)

    name = Path(scripts[0] if scripts else words[0]).name
    identity = Identity(name, f"The command: {command}", project.sha256(command, writes or ""))
    return Form(identity, task, names=frozenset({words[0], *project.strings}))
