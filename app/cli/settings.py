import click

from prefixwatch.core import settings
from prefixwatch.text.table import table


@click.command("settings")
def command() -> None:
    """List every variable, and whether it is set here. It shows no value, as some are secret."""
    rows = [
        [settings.PREFIX + name, "set" if settings.read(name) else "", meaning]
        for name, meaning in settings.SETTINGS.items()
    ]
    click.echo("\n".join(table(rows)))
