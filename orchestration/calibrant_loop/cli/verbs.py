"""check, compare and permute."""

import shlex
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

import calibrant
from calibrant.errors import InputError
from calibrant_loop.cli import options

if TYPE_CHECKING:
    from calibrant import Comparison, Permuted, Verdict

T = TypeVar("T", bound="Verdict | Comparison | Permuted")

EXIT_STATUS = {"CERTIFY": 0, "REVISE": 3, "ESCALATE": 4}
METHOD_HELP = "A built-in (see `calibrant methods`), FILE.py, FILE.R, or FILE.py:FUNCTION."
COMMAND_HELP = "Any program, as in 'tool {data} {samples} {out}'."


def _made(folder: Path) -> bool:
    """False if it was there. Any other error is reported when the run claims the folder."""
    with suppress(OSError):
        folder.parent.mkdir(exist_ok=True)
    try:
        folder.mkdir()
    except OSError as error:
        return not isinstance(error, FileExistsError)
    return True


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def new_folder(verb: str) -> Path:
    """It is made at once, so that commands which start together get one each."""
    folders = (Path("calibrant-out") / f"{verb}-{number}" for number in count(1))
    folder = next(filter(_made, folders))
    click.get_current_context().call_on_close(partial(_remove_if_empty, folder))
    return folder


def show(verb: Callable[..., T], out: Path | None, **given: Any) -> T:
    """Run a verb of the Python interface, and print its result."""
    from rich.console import Console

    from calibrant.toolkit import outputs

    if out is None and given.get("resume"):
        raise InputError("To resume, give the earlier run's folder with --out.")
    out = out or new_folder(verb.__name__)
    try:
        result = verb(out=out, **given)
    except KeyboardInterrupt:
        if (out / "evidence").exists():
            click.echo(f"Stopped. To go on, add --resume --out {shlex.quote(str(out))}", err=True)
        raise
    Console().print(outputs.render(result))
    page = out / "report.html"
    click.echo(f"\nSaved: {page if page.exists() else out}")
    return result


def at_most_one(methods: tuple[str, ...]) -> str | None:
    if len(methods) > 1:
        raise InputError("Give one --method. For several, use `calibrant compare`.")
    return methods[0] if methods else None


@click.command()
@options.study
@click.option("--by", metavar="COLUMN", help="Give a verdict per level, such as per cell type.")
@click.option("--method", multiple=True, help=METHOD_HELP)
@click.option("--command", multiple=True, help=COMMAND_HELP)
@options.outside
@options.scheduler
@options.trial
@options.loss
@options.run
def check(method: tuple[str, ...], **given: Any) -> None:
    """Measure one method's error rate on DATA, and give a verdict."""
    verdict = show(calibrant.check, method=at_most_one(method), **given).verdict
    raise SystemExit(EXIT_STATUS[verdict])


@click.command()
@options.study
@click.option("--method", multiple=True, help=f"{METHOD_HELP} Repeatable.")
@click.option("--command", multiple=True, help=f"{COMMAND_HELP} Repeatable.")
@options.outside
@options.scheduler
@options.trial
@options.loss
@options.run
def compare(method: tuple[str, ...], **given: Any) -> None:
    """Check several methods on the same draws, side by side."""
    show(calibrant.compare, methods=method, **given)


@click.command()
@options.study
@click.option("--permutations", default=9999, show_default=True)
@click.option(
    "--statistic",
    default="t",
    show_default=True,
    help="t (F with --joint), wilcoxon, or FILE.py:NAME, a JAX function of (y, x).",
)
@options.run
def permute(**given: Any) -> None:
    """Permutation p-values and max-T for every feature."""
    show(calibrant.permute, **given)


COMMANDS = check, compare, permute
