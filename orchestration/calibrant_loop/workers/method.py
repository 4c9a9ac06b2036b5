"""An outside method: its workers, from their start to their end."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from calibrant.device import cores
from calibrant.methods.protocol import Identity, Runner
from calibrant.study import Study
from calibrant_loop.sandbox import Place
from calibrant_loop.workers.inside import exchange
from calibrant_loop.workers.pool import Pool
from calibrant_loop.workers.task import Draw, Task
from calibrant_loop.workers.worker import Worker

INSIDE = Path(exchange.__file__).parent
THREAD_SETTINGS = (
    *("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"),
    *("NUMBA_NUM_THREADS", "NUMEXPR_NUM_THREADS", "LOKY_MAX_CPU_COUNT", "POLARS_MAX_THREADS"),
    *("MC_CORES", "BIOCPARALLEL_WORKER_NUMBER"),
)
SETTINGS = {
    "MPLBACKEND": "agg",
    "PYTHONHASHSEED": "0",
    "PYTHONUNBUFFERED": "1",
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
}


@dataclass(frozen=True)
class Form:
    """One way to bring a method."""

    identity: Identity
    task: Callable[[Study, Path], Task]
    """Fills the folder that each worker is given a copy of, and says what to do with it."""
    in_r: bool = False


@dataclass(frozen=True)
class ExternalMethod:
    form: Form
    place: Place
    timeout: float | None
    workers: int

    @property
    def identity(self) -> Identity:
        return self.form.identity

    @contextmanager
    def prepare(self, study: Study, level: float) -> Iterator[Runner]:
        with ExitStack() as stack:
            scratch = TemporaryDirectory(prefix="calibrant-", ignore_cleanup_errors=True)
            root = Path(stack.enter_context(scratch)).resolve()
            template = root / "template"
            (template / "tree").mkdir(parents=True)
            task = self.form.task(study, template)
            (template / "task").write_bytes(exchange.encode(task.orders))
            program = "worker.R" if self.form.in_r else "worker.py"
            shutil.copyfile(INSIDE / program, template / program)
            shutil.copyfile(INSIDE / "exchange.py", template / "calibrant_exchange.py")
            threads = str(max(1, cores() // self.workers))
            environment = {**SETTINGS, **dict.fromkeys(THREAD_SETTINGS, threads)}
            team = []
            for folder in (root / str(number) for number in range(self.workers)):
                interpreter = "Rscript" if self.form.in_r else self.place.python
                command = (interpreter, str(folder / "given" / program))
                worker = Worker(self.place, command, environment, template, folder)
                team.append(stack.enter_context(closing(worker)))
            pool = stack.enter_context(closing(Pool(study, task, team, self.timeout)))
            pool.require_reading(Draw(study.x, None))
            yield pool
