"""The options of the commands that keep a record and may call agents, and how they end."""

import shlex
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from calibrant.errors import InputError
from calibrant_loop.cli.options import Decorator, together
from calibrant_loop.cli.verbs import EXIT_STATUS, new_folder

if TYPE_CHECKING:
    from calibrant_loop.runs.ending import Finished

STORE = Path("calibrant-out", "experience.sqlite")


def _store(context: click.Context, _: click.Parameter, path: Path | None) -> Path | None:
    return path or (STORE if context.params.get("model") else None)


sandbox = click.option(
    "--sandbox",
    type=click.Choice(["auto", "bubblewrap", "docker"]),
    help="Where scripts run. Default: auto.",
)

model = together(
    click.option("--model", metavar="LLM", is_eager=True, help="As litellm names it."),
    click.option("--api-base", metavar="URL", help="The address of a local or private server."),
    click.option(
        "--replay",
        type=click.Path(exists=True, path_type=Path),
        help="Take the replies from an earlier run, or a file of them.",
    ),
    click.option("--max-tokens", type=int, help="The cap for the whole run. Default: 2,000,000."),
    click.option("--max-cost", type=float, metavar="USD", help="The same in dollars. Default: 10."),
    click.option("--model-timeout", type=float, metavar="SECONDS", help="Per reply. Default: 300."),
    click.option(
        "--experience",
        type=click.Path(dir_okay=False, path_type=Path),
        envvar="CALIBRANT_EXPERIENCE",
        callback=_store,
        help=f"The store of experience. Default with --model: {STORE}.",
    ),
    sandbox,
)

install = click.option(
    "--allow-install", metavar="PACKAGE", multiple=True, help="Permit installing it. Repeatable."
)


def attempts(default: int) -> Decorator:
    text = "The most trials before the referee. They share the risk."
    return click.option("--attempts", default=default, show_default=True, help=text)


def conclude(finished: "Finished") -> None:
    """Print how a run ended, and exit by it."""
    from rich.console import Console

    from calibrant.toolkit import outputs

    console = Console()
    shown = [each for each in finished.judged.values() if each.reason == finished.reason]
    if [each.verdict for each in shown] == [finished.verdict]:
        console.print(outputs.render(shown[0]))
    else:
        console.print(outputs.text(f"{finished.verdict}  {finished.reason}"))
    click.echo(f"\nSaved: {finished.folder / 'report.html'}\nSeal: {finished.seal}")
    raise SystemExit({**EXIT_STATUS, "DONE": 0, "HALTED": 4}[finished.verdict])


def carry_out(name: str, verb: Callable[..., "Finished"], out: Path | None, **given: Any) -> None:
    if out is None and given.get("resume"):
        raise InputError("To resume, give the earlier run's folder with --out.")
    out = out or new_folder(name)
    try:
        conclude(verb(out=out, **given))
    except KeyboardInterrupt:
        click.echo(f"Stopped. To go on, add --resume --out {shlex.quote(str(out))}", err=True)
        raise
