from pathlib import Path

import click

from prefixwatch.cli.options import source_options
from prefixwatch.sources.maintenance import back_up
from prefixwatch.sources.source import Source


@click.command("backup")
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@source_options
def command(file: Path, source: Source) -> None:
    """Copy the whole database to FILE, a ZIP file. `serve` and `process` may keep running."""
    spans = back_up(source, file)
    click.echo(f"Backed up {spans:,} spans, with their findings, to {file}.")
