from pathlib import Path
from typing import Any

import click
import msgspec

from prefixwatch.cli.filters import dimension_options
from prefixwatch.cli.options import (
    conversation_option,
    filter_option,
    since_option,
    source_options,
    until_option,
)
from prefixwatch.core import settings
from prefixwatch.core.dimensions import NAMES
from prefixwatch.core.errors import SetupError
from prefixwatch.processors.reports.model import Report
from prefixwatch.reporting.empty import no_requests
from prefixwatch.reporting.fetch import fetch_report
from prefixwatch.reporting.tables import TABLES, as_csv, tables
from prefixwatch.sources.source import Source
from prefixwatch.text.report import report_text

_FORMATS = ("table", "json", "csv", "html")
_OTHER_FORMATS = ("xlsx", "xls", "ods", "tsv", "parquet", "pdf")


@click.command("report")
@since_option
@until_option
@click.option(
    "--by",
    metavar="NAME,...",
    multiple=True,
    help=f"Any of {', '.join(NAMES)}, cause, day, conversation, tags and tag:NAME.  "
    "[default: service, and version with --compare]",
)
@click.option("--compare", nargs=2, metavar="V1 V2", help="Set two deploys side by side.")
@dimension_options
@conversation_option
@filter_option("--tag", "NAME=VALUE", "Only calls with this tag.")
@click.option("--limit", type=int, metavar="N", help="The most groups.  [default: 10000]")
@click.option(
    "--format",
    "shape",
    type=click.Choice(_FORMATS),
    help="[default: by the name of --output, else table]",
)
@click.option("--json", "shape", flag_value="json", help="The same as --format json.")
@click.option(
    "--table",
    type=click.Choice(TABLES),
    help="What CSV holds.  [default: groups, or comparison with --compare]",
)
@click.option(
    "--output", "-o", type=click.Path(dir_okay=False, path_type=Path), help="Write to this file."
)
@source_options
def command(
    source: Source,
    shape: str | None,
    by: tuple[str, ...],
    table: str | None,
    output: Path | None,
    **query: Any,
) -> None:
    """Show spend, cache hit rate and waste, and what to fix first.

    \b
      prefixwatch report --since 7d --by service,version,cause
      prefixwatch report --compare 1.4.0 1.5.0
      prefixwatch report --since 2026-12-01 --until 2027-01-01 --by tenant -o december.csv
    """
    shape = shape or _format_of(output)
    if table and shape != "csv":
        raise click.UsageError("--table needs --format csv.")
    report = fetch_report(source, by=",".join(by) or None, **query)
    text = _render(source, report, shape, table)
    if not report.totals.requests and (output or shape == "csv"):
        click.echo(no_requests(source, report), err=True)
    if report.truncated and shape != "table":
        click.echo(f"Only the first {len(report.groups):,} groups fit --limit.", err=True)
    if settings.read("PRICES") and source.remote():
        click.echo("A report has the prices that `serve` or `process` last put in force.", err=True)
    if not output:
        click.echo(text, nl=False)
        return
    try:
        # Without the mark, Excel reads CSV in the local code page.
        output.write_bytes(text.encode("utf-8-sig" if shape == "csv" else "utf-8"))
    except OSError as error:
        raise SetupError(f"Cannot write {output}: {error.strerror}.") from error


def _format_of(output: Path | None) -> str:
    suffix = output.suffix.lower()[1:] if output else ""
    if suffix in _OTHER_FORMATS:
        raise click.UsageError(f"A report cannot be .{suffix}. Use .csv, .json, .html or .txt.")
    return suffix if suffix in _FORMATS else "table"


def _render(source: Source, report: Report, shape: str, table: str | None) -> str:
    if shape == "json":
        return msgspec.json.format(msgspec.json.encode(report)).decode() + "\n"
    if shape == "csv":
        return as_csv(tables(report)[table or ("comparison" if report.comparison else "groups")])
    if shape == "html":
        from prefixwatch.dashboards.html import render_report  # slow, and of the server extra

        return render_report(report)
    return (report_text(report) if report.totals.requests else no_requests(source, report)) + "\n"
