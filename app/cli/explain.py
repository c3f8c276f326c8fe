import json

import click

from prefixwatch.cli.options import source_options
from prefixwatch.sources.source import Source
from prefixwatch.text.incidents import explanation


@click.command("explain")
@click.argument("incident")
@click.option("--json", "as_json", is_flag=True, help="Print what /api/incidents/ID gives.")
@source_options
def command(incident: str, as_json: bool, source: Source) -> None:
    """Show the edit behind an incident: service, deploy, place, cause and fix.

    INCIDENT is its id or the start of it, a link to it, or a failing call's request or trace id.
    """
    if not (name := incident.strip().rpartition("/")[2]):
        raise click.BadParameter("it is empty.", param_hint="INCIDENT")
    record = source.get("/api/incidents/{incident}", incident=name)
    click.echo(json.dumps(record, indent=2) if as_json else explanation(record))
