"""tree run and tree edit."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from calibrant_loop.cli import agents, options


def _parameters(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> dict[str, Any]:
    parameters: dict[str, Any] = {}
    for text in texts:
        name, equals, parameters[name] = text.partition("=")
        if not equals:
            raise click.BadParameter(f"'{text}' is not NAME=VALUE.")
        with suppress(ValueError):
            if isinstance(value := json.loads(parameters[name]), int | float | str):
                parameters[name] = value
    return parameters


@click.group()
def tree() -> None:
    """Answer a request by a tree of steps, which a language model writes."""


@tree.command()
@options.study
@options.by
@click.option("--request", required=True, help="What you want done, in words.")
@click.option("--max-steps", default=12, show_default=True, help="The most steps to plan.")
@click.option("--web", metavar="HOST", multiple=True, help="Let the WebAgent read it. Repeatable.")
@agents.install
@agents.attempts(8)
@agents.model
@options.terms
@options.resume
@options.run
def run(**given: Any) -> None:
    """Grow a tree on DATA."""
    from calibrant_loop.tree import grow

    agents.carry_out("tree", grow, **given)


@tree.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("step")
@click.option("--code", type=click.Path(exists=True, dir_okay=False), help="Its new program.")
@click.option(
    "--set",
    "parameters",
    metavar="NAME=VALUE",
    multiple=True,
    callback=_parameters,
    help="Change a parameter. Repeatable.",
)
@agents.install
@agents.model
@options.budget
@options.device
@options.quiet
def edit(**given: Any) -> None:
    """Run STEP of the tree in FOLDER again, with any changes, and then its dependants."""
    from calibrant_loop.tree import edit

    agents.conclude(edit(**given))


COMMANDS = (tree,)
