import json
from typing import get_args

import click
import msgspec

from prefixwatch.api import MAX_PAGE
from prefixwatch.cli.filters import dimension_options
from prefixwatch.cli.options import (
    conversation_option,
    filter_option,
    since_option,
    source_options,
    until_option,
)
from prefixwatch.core.counts import counted
from prefixwatch.processors.queries.problem_model import ProblemList, Sort, State
from prefixwatch.sources.source import Source
from prefixwatch.text.findings import one_line
from prefixwatch.text.problems import problem_table


@click.command("problems")
@since_option
@until_option
@dimension_options
@conversation_option
@filter_option("--kind", "KIND", "Such as prefix_binding_mismatch, latent_mismatch or cache_miss.")
@filter_option("--cause", "CAUSE", "Such as system_rerendered.")
@click.option(
    "--state", type=click.Choice(get_args(State)), multiple=True, help="Only these states."
)
@filter_option("--sort", "KEY", f"One of {', '.join(get_args(Sort))}.  [default: priority]")
@click.option(
    "--limit",
    type=click.IntRange(1, MAX_PAGE),
    metavar="N",
    default=50,
    show_default=True,
    help="The most to list.",
)
@filter_option("--after", "N", "Skip this many, to see the next page.")
@click.option("--json", "as_json", is_flag=True, help="Print what /api/problems gives.")
@source_options
def command(
    source: Source, state: tuple[str, ...], limit: int, as_json: bool, **asked: str | None
) -> None:
    """List what there is to fix: each cause and place in a service and environment.

    Figures are of the range and filters. A problem's state takes in all that is stored.
    """
    answer = source.get("/api/problems", state=",".join(state) or None, limit=str(limit), **asked)
    if as_json:
        click.echo(json.dumps(answer, indent=2))
        return
    listing = msgspec.convert(answer, ProblemList)
    if listing.problems:
        click.echo(problem_table(listing))
    elif hidden := sum(listing.states.values()):
        click.echo(f"None of the {hidden:,} problems in this range is in that state or page.")
    else:
        from prefixwatch.reporting.empty import no_mismatches  # it asks for a report

        wanted = " ".join(filter(None, (asked.pop("kind"), asked.pop("cause"))))
        scope = asked | {"sort": None, "after": None}
        click.echo(no_mismatches(source, wanted, **scope).replace("mismatches", "problems", 1))
        # Kinds and causes have no closed list, so a mistyped one is shown beside those there are.
        if wanted and (found := source.get("/api/problems", limit=str(MAX_PAGE), **scope))["total"]:
            names = dict.fromkeys(f"{each['kind']} {each['cause']}" for each in found["problems"])
            others = counted(found["total"], "other problem")
            click.echo(one_line(f"But it has {others}, of kind and cause: {', '.join(names)}."))
