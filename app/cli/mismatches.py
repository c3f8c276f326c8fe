import json
from typing import Any

import click

from prefixwatch.api import MAX_PAGE
from prefixwatch.cli.options import source_options
from prefixwatch.incident_text import mismatch_table
from prefixwatch.source import Source


@click.command("mismatches")
@click.option("--since", metavar="TIME", help="Such as 30m, 7d or 2027-01-02.")
@click.option("--service")
@click.option("--version")
@click.option("--cause")
@click.option("--incident")
@click.option("--limit", type=click.IntRange(1), default=100, show_default=True)
@click.option("--json", "as_json", is_flag=True, help="Print what /api/mismatches gives.")
@source_options
def command(source: Source, limit: int, as_json: bool, **filters: str | None) -> None:
    """List mismatches, newest first."""
    records: list[dict[str, Any]] = []
    after = None
    while True:
        size = str(min(limit - len(records), MAX_PAGE))
        page = source.get("/api/mismatches", limit=size, after=after, **filters)
        records += page["mismatches"]
        if not (after := page["next"]) or len(records) >= limit:
            break
    if as_json:
        click.echo(json.dumps({"mismatches": records, "next": after}, indent=2))
    else:
        click.echo(mismatch_table(records, more=bool(after)))
