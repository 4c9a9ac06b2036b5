"""The task of running a program that reads the study from files and writes a table."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from tempfile import NamedTemporaryFile

import pandas as pd

from calibrant.errors import InputError
from calibrant.methods.table import TableError
from calibrant.runners.workers.inside.exchange import Record
from calibrant.runners.workers.layout import data_writer, sheet_writer
from calibrant.runners.workers.project import Project, absolute, mirrored, same_file
from calibrant.runners.workers.task import Draw, Task
from calibrant.study import Study
from calibrant.study.read import read_table


def refuse_real_paths(project: Project, study: Study, outputs: Sequence[Path]) -> None:
    """An absolute path leads out of the scratch folder, to the user's own files."""
    own = [path.resolve() for path in (*study.source.files, *outputs)]
    folders = {path.resolve() for path in (*project.bases, *(file.parent for file in own))}
    folders -= {Path("/")}
    for string in sorted(project.strings):
        if not string.startswith(("/", "~/")) or "\0" in string:
            continue
        path = Path(os.path.realpath(Path(string).expanduser()))
        nearby = any(path.is_relative_to(folder) for folder in (*folders, Path.home()))
        document = nearby and os.access(path, os.W_OK) and not os.access(path, os.X_OK)
        if path in own or (string not in project.words and (path in folders or document)):
            raise InputError(
                f"The method names '{string}' by its absolute path, so it would use your real "
                "files and not the scratch copies that hold each draw. Make the path relative, "
                "and remove any setwd() or os.chdir() to it."
            )


def file_task(
    study: Study,
    orders: Record,
    data: Sequence[Path],
    samples: Sequence[Path],
    outputs: Sequence[Path],
) -> Task:
    """The matrix goes to each of `data`, and the sheet to each of `samples`, within the copy."""
    inputs = [(data_writer(study), data), *([(sheet_writer(study), samples)] if samples else [])]

    def give(draw: Draw, given: Path) -> None:
        for write, paths in inputs:
            first, *aliases = copies = [given / "tree" / mirrored(path) for path in paths]
            for copy in copies:
                copy.parent.mkdir(parents=True, exist_ok=True)
            write(draw, first)
            for alias in aliases:
                shutil.copyfile(first, alias)

    def read(answer: bytes) -> pd.DataFrame:
        with NamedTemporaryFile(suffix=outputs[0].suffix) as file:
            Path(file.name).write_bytes(answer)
            try:
                table = read_table(Path(file.name), text=True)
            except InputError as error:
                raise TableError(str(error).replace(file.name, outputs[0].name)) from error
        return table.reset_index(names=table.index.name or "", allow_duplicates=True)

    return Task({**orders, "outputs": list(map(mirrored, outputs))}, give, read)


def give_sets(study: Study, template: Path, paths: Sequence[Path]) -> None:
    """The file of sets goes to each of `paths` within the copy. It is the same for every draw."""
    assert study.source.sets
    for copy in (template / "tree" / mirrored(path) for path in paths):
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(study.source.sets, copy)


def places_of(source: Path, project: Project, cwd: Path) -> list[Path]:
    """A file's path, and any other that the code knows it by, through a link."""
    aliases = sorted(path for path in project.named(cwd) if same_file(path, source))
    return list(dict.fromkeys([absolute(source), *aliases]))


def outputs_of(writes: str, cwd: Path, study: Study) -> list[Path]:
    """`writes` may be meant from the method's working folder, or from the user's."""
    outputs = list(dict.fromkeys([absolute(cwd / writes), absolute(writes)]))
    if any(same_file(path, source) for path in outputs for source in study.source.files):
        raise InputError(f"--writes names the table of results, and '{writes}' is an input.")
    return outputs
