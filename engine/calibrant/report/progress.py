"""A running trial's progress: a live display in a terminal, an occasional line in a log."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.spinner import Spinner

from calibrant.referee.verdict import Progress
from calibrant.report import terminal, words

_QUIET = 30
"""The fewest seconds between two lines of a log."""


class _Watch:
    """Only remembers the latest state: drawing happens at the display's own pace."""

    def __init__(self) -> None:
        self._latest: tuple[Progress, float | None] | None = None
        self._since = monotonic(), 0
        self._spinner = Spinner("line", "Preparing")

    def __call__(self, now: Progress) -> None:
        # The pace is measured from a method's first report, which leaves out its start-up.
        before = self._latest and self._latest[0]
        if not before or before.method != now.method or before.replicates > now.replicates:
            self._since = monotonic(), now.replicates
        seconds, done = monotonic() - self._since[0], now.replicates - self._since[1]
        to_do = now.expected - now.replicates
        self._latest = now, to_do * seconds / done if done > 0 and to_do > 0 else None

    def line(self) -> str:
        if not self._latest:
            return "Preparing"
        now, left = self._latest
        line = f"{now.method}: {now.stage}, {words.counted(now.replicates, 'replicate')}"
        return line if left is None else f"{line}, about {words.duration(left)} left"

    def display(self) -> RenderableType:
        self._spinner.update(text=terminal.text(self.line()))
        if not self._latest:
            return self._spinner
        now = self._latest[0]
        bar = ProgressBar(max(now.expected, now.replicates, 1), now.replicates, width=72)
        return Group(self._spinner, bar, "", terminal.gates(now.checks) if now.checks else "")


@contextmanager
def progress_bar(console: Console) -> Iterator[Callable[[Progress], None]]:
    watch = _Watch()
    if console.is_terminal and not console.is_dumb_terminal:
        with Live(
            console=console,
            get_renderable=watch.display,
            transient=True,
            refresh_per_second=4,
            redirect_stdout=False,
        ):
            yield watch
        return

    last = monotonic()

    def log(now: Progress) -> None:
        nonlocal last
        watch(now)
        if monotonic() - last >= _QUIET:
            last = monotonic()
            passed = sum(check.status == "pass" for check in now.checks)
            gates = f"; {passed} of {len(now.checks)} gates passed" if now.checks else ""
            console.print(terminal.text(watch.line() + gates), soft_wrap=True)

    yield log
