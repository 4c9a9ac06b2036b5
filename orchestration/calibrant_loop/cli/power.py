"""power."""

import ast
from pathlib import Path
from typing import Any

import click

import calibrant
from calibrant_loop.cli import options, verbs


def _sizes(_: click.Context, __: click.Parameter, text: str | None) -> list[int] | None:
    try:
        return None if text is None else [int(size) for size in text.split(",")]
    except ValueError as error:
        raise click.BadParameter(f"'{text}' is not a list such as 3,6,12.") from error


def _parameters(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> dict[str, Any]:
    try:
        pairs = (text.split("=") for text in texts)
        return {name: ast.literal_eval(value.capitalize()) for name, value in pairs}
    except (ValueError, SyntaxError) as error:
        raise click.BadParameter("Write each as NAME=NUMBER, such as noise=0.4.") from error


def _model(text: str | None) -> Any:
    from calibrant.toolkit.methods import object_named

    return text and object_named(text)


@click.command()
@options.study
@click.option("--by", hidden=True)  # so that it is refused with the reason
@click.option("--method", multiple=True, help=verbs.METHOD_HELP)
@click.option("--command", multiple=True, help=verbs.COMMAND_HELP)
@options.outside
@click.option(
    "--sizes", callback=_sizes, help="Per group: 3,6,12. With --event, 50,100,200 in all."
)
@click.option("--effect", type=float, help="In log2 for counts. Default: 1 beyond any --threshold.")
@click.option("--changed", default=0.1, show_default=True, help="The share with an effect.")
@click.option("--target", default=0.8, show_default=True, help="The power that is wanted.")
@click.option("--replicates", default=100, show_default=True, help="Per size.")
@click.option("--model", help="Without DATA: bulk, single-cell or log. Or FILE.py:NUMPYRO_MODEL.")
@click.option(
    "--set",
    "parameters",
    metavar="NAME=VALUE",
    multiple=True,
    callback=_parameters,
    help="Without DATA: a parameter of the model, such as noise=0.4. Repeatable.",
)
@click.option("--features", type=int, help="How many to simulate. Default: 2,000.")
@click.option("--cells", type=int, help="Samples per unit. Default: the data's, up to 100.")
@options.trial
@options.run
def power(
    method: tuple[str, ...],
    model: str | None,
    out: Path | None,
    **given: Any,
) -> None:
    """Power and the smallest detectable effect by sample size, on a model fitted to DATA."""
    from rich.console import Console

    from calibrant.toolkit.outputs import render

    chosen = verbs.at_most_one(method)
    out = out or verbs.new_folder("power")
    Console().print(render(calibrant.power(method=chosen, model=_model(model), out=out, **given)))
    click.echo(f"\nSaved: {out / 'report.html'}")


# The shared options, less those of a sequential trial, and with DATA made optional.
power.params = [
    each for each in power.params if each.name not in ("risk", "nulls", "max_replicates", "resume")
]
for each in power.params:
    each.required = False
    if each.name == "claim":
        each.metavar = "[fdr|fwer|pvalue]"


COMMANDS = (power,)
