"""analyze, mcp and verify."""

from pathlib import Path
from typing import Any

import click

from calibrant_loop.cli import agents, options


@click.command()
@options.study
@options.by
@click.option("--method", metavar="FIRST", help="A built-in, FILE.py or FILE.R to try first.")
@options.formula
@options.correction
@options.writes
@agents.attempts(5)
@agents.model
@options.terms
@options.resume
@options.run
def analyze(**given: Any) -> None:
    """Choose a method, have it refereed, and revise it until it is certified.

    Without --model, rules choose among the built-in methods.
    """
    from calibrant_loop import loop

    agents.carry_out("analyze", loop.analyze, **given)


@click.command()
@options.study
@options.by
@agents.attempts(5)
@agents.sandbox
@options.terms
@options.seed
@options.device
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    required=True,
    help="The folder for the record. A restart continues it.",
)
def mcp(**given: Any) -> None:
    """Serve the referee for this study to an outside agent, over standard input and output."""
    from calibrant_loop.loop.server import serve

    serve(**given)


@click.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--rerun", is_flag=True, help="Judge each method again, in the sandbox.")
@click.option("--seal", metavar="HASH", help="The seal that the run printed.")
@click.option("--data", type=click.Path(exists=True, path_type=Path), help="If it has moved.")
@click.option("--samples", type=click.Path(exists=True, path_type=Path), help="If it has moved.")
@options.device
def verify(folder: Path, **given: Any) -> None:
    """Detect any change to the data, code, results or record in FOLDER. If so, exit with 3."""
    from calibrant.errors import printable
    from calibrant_loop.verify import Verification

    found = Verification(**given).of(folder)
    click.echo("NOT VERIFIED" if found.broken else "VERIFIED")
    for line in found.broken or found.held:
        click.echo(printable(line))
    raise SystemExit(3 if found.broken else 0)


COMMANDS = analyze, mcp, verify
