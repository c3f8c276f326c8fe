import json

import click

from prefixwatch.cli.options import source_options
from prefixwatch.incident_text import explanation
from prefixwatch.source import Source


@click.command("explain")
@click.argument("incident")
@click.option("--json", "as_json", is_flag=True, help="Print what /api/incidents/ID gives.")
@source_options
def command(incident: str, as_json: bool, source: Source) -> None:
    """Show the edit behind an incident: service, deploy, place, cause and fix.

    The first few characters of its id are enough.
    """
    record = source.get("/api/incidents/{incident}", incident=incident)
    click.echo(json.dumps(record, indent=2) if as_json else explanation(record))
