"""A worker for Python scripts, functions and commands, and for a simulation study's jobs.

It starts in its writable folder, beside the read-only `given`. For each line "MARK SEED" on its
input it runs the task once in a fresh copy of `given/tree`, leaves the file `answer` or prints
why not, and then prints MARK.
"""

import importlib
import os
import pickle
import random
import shutil
import subprocess
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

if TYPE_CHECKING:
    from calibrant.runners.workers.inside import exchange
else:
    import calibrant_exchange as exchange

HOME = Path.cwd()
GIVEN, TREE, ANSWER = HOME.parent / "given", HOME / "tree", HOME / "answer"


@contextmanager
def executed(script: Path, name: str) -> Iterator[ModuleType]:
    module, before = ModuleType(name), sys.modules.get(name)
    module.__file__, sys.modules[name] = str(script), module
    try:
        try:
            exec(compile(script.read_bytes(), script, "exec"), vars(module))
        except SystemExit as stop:
            if stop.code or name != "__main__":
                raise
        yield module
    finally:
        vars(module).clear()  # This closes the files that the script left open.
        del sys.modules[name]
        if before:
            sys.modules[name] = before


def call(analyze: Any) -> None:
    data, samples = exchange.to_arguments(exchange.decode((GIVEN / "draw").read_bytes()))
    samples.attrs["level"] = float(os.environ["CALIBRANT_LEVEL"])
    table = analyze(data, samples)
    if isinstance(table, float | np.floating | int):
        table = pd.DataFrame({"auc": [float(table)]})
    if isinstance(table, pd.Series):
        table = table.to_frame(table.name or "pvalue")
    if not isinstance(table, pd.DataFrame):
        sys.exit(
            f"The method returned {type(table).__name__}. It must return a pandas DataFrame "
            "that is indexed by feature and has a column 'pvalue'."
        )
    ANSWER.write_bytes(exchange.encode(exchange.from_table(table)))


def hand_in(outputs: list[str]) -> None:
    written = [TREE / path for path in outputs if (TREE / path).is_file()]
    if not written:
        sys.exit(f"It ended without writing {TREE / outputs[0]}.")
    shutil.copyfile(written[0], ANSWER)


@lru_cache(maxsize=1)
def opened(path: Path) -> Any:
    """The work of a pickled opener. It holds nothing that needs closing."""
    return pickle.loads(path.read_bytes())().__enter__()


def run(task: exchange.Record, seed: str) -> None:
    if "function" in task:
        call(pickle.loads((GIVEN / "function").read_bytes()))
    elif "jobs" in task:
        opener, job = pickle.loads((GIVEN / "job").read_bytes())
        work = opened(opener)
        ANSWER.write_bytes(pickle.dumps(None if job is None else work(job)))
    elif "command" in task:
        words = [word.replace("{seed}", seed) for word in task["command"]]
        words = [word.replace("{level}", os.environ["CALIBRANT_LEVEL"]) for word in words]
        words = [word.replace("{tree}", str(TREE)) for word in words]
        if status := subprocess.run(words).returncode:
            sys.exit(f"The command ended with status {status}.")
        hand_in(task["outputs"])
    else:
        script = TREE / task["script"][0]
        sys.argv = [str(script)]
        sys.path.insert(0, str(script.parent))
        if task["outputs"]:
            with executed(script, "__main__"):
                pass
            hand_in(task["outputs"])
        else:
            name = "__analysis__" if script.stem in sys.modules else script.stem
            with executed(script, name) as module:
                call(module.analyze)


def report(error: BaseException) -> None:
    """Print the error as Python would, without the worker's own frames."""
    if isinstance(error, SystemExit):
        said = isinstance(error.code, str)
        print(error.code if said else f"It exited with status {error.code or 0}.", file=sys.stderr)
        return
    trace = traceback.TracebackException.from_exception(error)
    trace.stack[:] = [frame for frame in trace.stack if frame.filename != __file__]
    print("".join(trace.format()), file=sys.stderr)


def serve(task: exchange.Record, seed: str) -> None:
    """One run, which leaves neither files nor variables of the script to the next."""
    os.chdir(HOME)
    shutil.rmtree(TREE, ignore_errors=True)
    shutil.copytree(GIVEN / "tree", TREE)
    os.chdir(TREE / task["cwd"][0])
    random.seed(int(seed))
    np.random.seed(int(seed))
    path, before = list(sys.path), set(sys.modules)
    try:
        run(task, seed)
    except BaseException as error:
        ANSWER.unlink(missing_ok=True)
        sys.stderr = sys.__stderr__
        report(error)
    sys.stdout, sys.stderr, sys.path[:] = sys.__stdout__, sys.__stderr__, path
    for name in set(sys.modules) - before:
        if str(getattr(sys.modules[name], "__file__", None)).startswith(str(TREE)):
            del sys.modules[name]
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


def main() -> None:
    requests, replies = os.fdopen(os.dup(0)), os.dup(1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    task = exchange.decode((GIVEN / "task").read_bytes())
    sys.path[:] = task.get("path", sys.path[1:])
    for package in task["packages"]:
        with suppress(Exception):  # The script's own import reports it.
            importlib.import_module(package)
    for request in requests:
        mark, *seed = request.split()
        if seed:
            serve(task, seed[0])
        os.write(replies, mark.encode())


if __name__ == "__main__":
    main()
