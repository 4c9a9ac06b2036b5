"""The `calibrant` command. Each subcommand imports the engine only when it runs."""

from typing import Any

import click

from calibrant.errors import InputError
from calibrant_loop.cli.demo import demo
from calibrant_loop.cli.lookup import explain, methods
from calibrant_loop.cli.power import power
from calibrant_loop.cli.verbs import check, compare, permute


class _BadInput(click.ClickException):
    exit_code = 2


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except InputError as error:
            raise _BadInput(str(error)) from error
        except KeyboardInterrupt:
            ctx.exit(130)


@click.group(cls=_Commands, commands=[demo, check, compare, permute, power, methods, explain])
@click.version_option(package_name="calibrant")
def main() -> None:
    """Measure whether a genomics analysis has the error rate that it claims.

    Exit status: 0 CERTIFY, 3 REVISE, 4 ESCALATE, 2 bad input.
    """
