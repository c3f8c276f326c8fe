import json
from typing import Any, get_args

import click

from prefixwatch.api import MAX_PAGE
from prefixwatch.cli.filters import dimension_options
from prefixwatch.cli.options import (
    conversation_option,
    filter_option,
    since_option,
    source_options,
    until_option,
)
from prefixwatch.core.causes import NOT_COMPARABLE, Cause
from prefixwatch.core.counts import counted
from prefixwatch.sources.source import Source
from prefixwatch.text.incidents import mismatch_table, warning_text


@click.command("mismatches")
@since_option
@until_option
@dimension_options
@conversation_option
@filter_option("--problem", "ID", "Only this problem. The start of its id is enough.")
@filter_option("--cause", "CAUSE", "Such as system_rerendered.", click.Choice(get_args(Cause)))
@filter_option("--incident", "ID", "Only this incident. The start of its id is enough.")
@click.option(
    "--limit",
    type=click.IntRange(1),
    metavar="N",
    default=100,
    show_default=True,
    help="The most to list.",
)
@click.option("--json", "as_json", is_flag=True, help="Print what /api/mismatches gives.")
@source_options
def command(
    source: Source,
    cause: str | None,
    incident: str | None,
    problem: str | None,
    limit: int,
    as_json: bool,
    **scope: str | None,
) -> None:
    """List mismatches, newest first, and then warnings such as stripped thinking."""
    records, after = _fetch(source, limit, cause=cause, incident=incident, problem=problem, **scope)
    wanted = cause or incident or problem
    if as_json:
        click.echo(json.dumps({"mismatches": records, "next": after}, indent=2))
        return
    warnings = [] if wanted else source.get("/api/warnings", **scope)["warnings"]
    if records:
        click.echo(mismatch_table(records, more=bool(after)))
    else:
        from prefixwatch.reporting.empty import no_mismatches  # it asks for a report

        click.echo(no_mismatches(source, wanted, **scope))
        if blind := sum(each["requests"] for each in warnings if each["kind"] == NOT_COMPARABLE):
            click.echo(f"But {counted(blind, 'request')} could not be compared, and may have one.")
    for group in warnings:
        click.echo(f"\n{warning_text(group)}")


def _fetch(source: Source, limit: int, **filters: str | None) -> tuple[list[Any], str | None]:
    """Also gives where the next page would begin."""
    records: list[Any] = []
    after = None
    while True:
        size = str(min(limit - len(records), MAX_PAGE))
        page = source.get("/api/mismatches", limit=size, after=after, **filters)
        records += page["mismatches"]
        if not (after := page["next"]) or len(records) >= limit:
            return records, after
