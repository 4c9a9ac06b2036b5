"""The options that the subcommands share. Their names are those of the Python interface."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]
_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


def together(*decorators: Decorator) -> Decorator:
    def apply(command: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


def _columns(name: str, text: str) -> Decorator:
    return click.option(name, metavar="COLUMN", multiple=True, help=f"{text} Repeatable.")


def _levels(_: click.Context, __: click.Parameter, text: str | None) -> list[str] | None:
    return None if text is None else text.split(",")


def _where(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> dict[str, list[str]]:
    where: dict[str, list[str]] = {}
    for text in texts:
        column, equals, values = text.partition("=")
        if not equals or column in where:
            raise click.BadParameter(f"'{text}': name each column once, as COLUMN=VALUE[,VALUE].")
        where[column] = values.split(",")
    return where


def _within(_: click.Context, __: click.Parameter, text: str | None) -> dict[str, str] | None:
    if text is not None and "=" not in text:
        raise click.BadParameter(f"'{text}' is not COLUMN=VALUE.")
    return None if text is None else dict([text.split("=", 1)])


study = together(
    click.argument("data", type=click.Path(exists=True, path_type=Path)),
    click.option("--samples", type=_FILE, help="The sample sheet; its first column holds the ids."),
    click.option("--layer", metavar="NAME", help="An .h5ad layer, a worksheet or a strand."),
    click.option(
        "--kind",
        type=click.Choice(["counts", "intensities", "proportions", "continuous", "genotypes"]),
        help="What the matrix holds, if it was misjudged.",
    ),
    click.option(
        "--where",
        metavar="COLUMN=VALUE[,VALUE]",
        multiple=True,
        callback=_where,
        help="Keep only these samples. Repeatable.",
    ),
    click.option(
        "--test", metavar="COLUMN", help="The tested variable, or A:B for an interaction."
    ),
    click.option(
        "--within",
        metavar="COLUMN=VALUE",
        callback=_within,
        help="Take the contrast at this level.",
    ),
    click.option("--levels", metavar="REF,ALT", callback=_levels, help="The contrast."),
    click.option("--joint", is_flag=True, help="Test for any difference among the levels."),
    click.option(
        "--contrast", metavar="B-A", multiple=True, help="One of a family of contrasts. Repeatable."
    ),
    click.option(
        "--threshold", type=float, metavar="LOG2FC", help="The null is an effect no larger."
    ),
    click.option("--sets", type=_FILE, metavar="FILE.gmt", help="Test these sets of features."),
    click.option("--abundance", metavar="COLUMN", help="Test the shares of this column's levels."),
    click.option("--event", metavar="COLUMN", help="--test is a time, censored where this is 0."),
    _columns("--adjust", "Something that must be adjusted for."),
    click.option("--unit", metavar="COLUMN", help="The independent unit, such as the donor."),
    _columns("--ignore", "Dismiss a column as no part of the design."),
    click.option(
        "--dismiss", metavar="CODE", multiple=True, help="State that a finding does not apply."
    ),
    _columns("--factor", "Read a column as a factor."),
    _columns("--numeric", "Read a column as a number."),
)
by = click.option("--by", metavar="COLUMN", help="Answer for each level, in one table.")

device = click.option(
    "--device", type=click.Choice(["cpu", "gpu", "tpu"]), help="Default: the best."
)
quiet = click.option("--quiet", is_flag=True, help="Print only the result.")
scheduler = click.option(
    "--scheduler", metavar="ADDRESS", help="Run the replicates on this Dask scheduler's workers."
)

seed = click.option("--seed", default=0, show_default=True)

run = together(
    seed,
    device,
    click.option(
        "--out",
        type=click.Path(file_okay=False, path_type=Path),
        help="The folder for the results. Default: a new one in calibrant-out/.",
    ),
    quiet,
)

writes = click.option(
    "--writes", metavar="FILE", help="Run the script unchanged, and read this table."
)

outside = together(
    writes,
    click.option(
        "--sandbox",
        type=click.Choice(["auto", "bubblewrap", "docker"]),
        is_flag=False,
        flag_value="auto",
        help="Isolate the script or command.",
    ),
    click.option("--timeout", type=float, metavar="SECONDS", help="The limit on one of its runs."),
    click.option("--workers", type=int, help="How many run at once. Default: one per core."),
)

formula = click.option("--formula", help='A built-in\'s model, as in "~ batch + condition".')
correction = click.option(
    "--correction",
    type=click.Choice(["bh", "holm", "bonferroni", "none"]),
    help="For a method with no list of its own. Default: bh for fdr, holm for fwer.",
)
budget = click.option("--max-replicates", type=int, help="The budget per null.")
resume = click.option("--resume", is_flag=True, help="Continue from what is saved in --out.")

terms = together(
    click.option(
        "--claim", default="fdr", metavar="[fdr|fwer|pvalue|coverage|auc]", show_default=True
    ),
    click.option("--level", default=0.05, show_default=True, help="The claimed error rate."),
    click.option("--risk", default=0.01, show_default=True, help="The chance of a wrong verdict."),
    click.option("--null", "nulls", metavar="NAME", multiple=True, help="Add a null. Repeatable."),
    budget,
)

loss = click.option(
    "--loss", metavar="FILE.py:NAME", multiple=True, help="Add a calibrant.Loss. Repeatable."
)

trial = together(
    formula,
    correction,
    terms,
    click.option("--batch-size", type=int, help="Replicates per batch. Default: what fits."),
    resume,
)
