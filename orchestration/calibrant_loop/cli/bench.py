"""bench."""

from pathlib import Path
from typing import Any

import click

from calibrant_loop.cli import options


@click.command()
@click.argument("grid", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder for the results; the cells that it holds are not redone. "
    "Default: calibrant-out/bench-GRID.",
)
@options.scheduler
@options.device
@options.quiet
def bench(grid: Path, out: Path | None, **given: Any) -> None:
    """Error rate, power, bias and coverage of the methods in GRID, a TOML file, by scenario."""
    from rich.console import Console

    from calibrant import bench
    from calibrant.toolkit.outputs import render

    out = out or Path("calibrant-out", f"bench-{grid.stem}")
    try:
        result = bench(grid, out=out, **given)
    except KeyboardInterrupt:
        click.echo("Stopped. The same command goes on from here.", err=True)
        raise
    Console().print(render(result))
    click.echo(f"\nSaved: {out / 'report.html'}")


COMMANDS = (bench,)
