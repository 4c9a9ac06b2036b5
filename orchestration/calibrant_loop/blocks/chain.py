"""Running one block on real inputs, and making a chain of blocks into a method."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from calibrant.runners.sandbox import Job, Place, run, scratch_folder, without_folders
from calibrant.study import Study
from calibrant.toolkit.methods import ENVIRONMENT, real_arguments
from calibrant_loop.blocks import inside
from calibrant_loop.blocks.block import Block
from calibrant_loop.runs.record import files_in

_MAIN = 'if __name__ == "__main__":\n    run_block(BLOCKS[0])\n'


def program(blocks: Sequence[Block], **answer: str) -> str:
    """One script that holds the whole chain, so that one hash covers all that is judged.

    `answer` names the last block's `file`: a table, or a results file and its `comparison`.
    """
    code = {"language", "code", "parameters"}
    listed = [block.model_dump(include=code) for block in blocks]
    source = Path(inside.__file__).read_text("utf-8")
    return f"{source}\n\nBLOCKS = {listed!r}\nANSWER = {answer!r}\n\n{_MAIN}"


def lay_out(study: Study, folder: Path) -> None:
    """Write the real study exactly as the referee's workers will."""
    inside.lay_out(*real_arguments(study), folder)


def visible(folders: Sequence[Path]) -> dict[str, Path]:
    """The files of a block's ancestors, oldest first, by name. A later one hides an earlier."""
    return {str(path.relative_to(at)): path for at in folders for path in files_in(at)}


def _copy(files: Mapping[str, Path], folder: Path) -> None:
    for name, path in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, folder / name)


class Ran(NamedTuple):
    log: str
    error: str | None


def execute(
    place: Place, block: Block, inputs: Mapping[str, Path], output: Path | None, seconds: float
) -> Ran:
    """Run a block on copies of its inputs, and bring the plain files that it wrote to `output`."""
    with scratch_folder() as home:
        _copy(inputs, home / "input")
        (home / "entry.py").write_text(program([block]), "utf-8")
        outcome = run(place, Job((place.python, "entry.py"), home, (), ENVIRONMENT), seconds)
        # A link could lead to any file of the host.
        found = {} if (home / "output").is_symlink() else visible([home / "output"])
        written = {name: path for name, path in found.items() if path.resolve() == path}
        if output:
            _copy(written, output)
    log = without_folders(outcome.output.replace(f"{home}/", ""), home)
    if outcome.exceeded:
        return Ran(log, f"It was stopped at the cap on {outcome.exceeded}.")
    if outcome.status:
        return Ran(log, f"It ended with status {outcome.status}.")
    missing = [name for name in block.outputs if name not in written]
    return Ran(log, f"It did not write output/{missing[0]}, as it declares." if missing else None)
