"""methods and explain."""

import click

from calibrant.errors import unknown


@click.command()
def methods() -> None:
    """List the built-in methods."""
    from calibrant.toolkit.methods import built_in

    formatter = click.HelpFormatter()
    formatter.write_dl(
        [(name, each.identity.description) for name, each in sorted(built_in().items())]
    )
    click.echo(formatter.getvalue(), nl=False)


@click.command()
@click.argument("code", required=False)
def explain(code: str | None) -> None:
    """Explain a finding's CODE, or all of them."""
    from calibrant.toolkit.referee import catalogue, manual

    if code is not None and code not in catalogue():
        raise unknown("finding", code, catalogue())
    click.echo(manual([code] if code else catalogue()), nl=False)


COMMANDS = methods, explain
