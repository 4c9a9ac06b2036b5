"""The `calibrant` command. Each subcommand imports the engine only when it runs."""

import errno
import pkgutil
from importlib import import_module
from typing import Any

import click

from calibrant.errors import InputError
from calibrant.flags import keeping_flags
from calibrant_loop.cli.stopping import stoppable


class _BadInput(click.ClickException):
    exit_code = 2


class _Commands(click.Group):
    def __call__(self, *arguments: Any, **options: Any) -> Any:
        """As the program itself, which may handle the process's signals."""
        with stoppable():
            return super().__call__(*arguments, **options)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with keeping_flags():
                return super().invoke(ctx)
        except InputError as error:
            raise _BadInput(error.for_command) from error
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            raise _BadInput(
                f"{error.filename or 'A file'} cannot be written: {error.strerror}. Make room, and "
                "repeat the command with --resume and the same --out."
            ) from error
        except KeyboardInterrupt:
            ctx.exit(130)


def _subcommands() -> list[click.Command]:
    """Those that each file of this package lists in `COMMANDS`."""
    names = (file.name for file in pkgutil.iter_modules(__path__) if file.name != "__main__")
    files = (import_module(f"{__name__}.{name}") for name in names)
    return [command for file in files for command in getattr(file, "COMMANDS", ())]


@click.group(cls=_Commands, commands=_subcommands())
@click.version_option(package_name="calibrant")
def main() -> None:
    """Measure whether a genomics analysis has the error rate that it claims.

    Exit status: 0 CERTIFY, 3 REVISE, 4 ESCALATE, 2 bad input.
    """
