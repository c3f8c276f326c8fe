from pathlib import Path

import click

from prefixwatch.cli.options import source_options
from prefixwatch.sources.maintenance import restore
from prefixwatch.sources.source import Source


@click.command("restore")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@source_options
def command(file: Path, source: Source) -> None:
    """Load a backup into a new or running database.

    It adds to what is stored, and a request counts once. Nobody is paged again.
    """
    spans = restore(source, file)
    click.echo(f"Restored {spans:,} spans, with their findings, into {source.name()}.")
