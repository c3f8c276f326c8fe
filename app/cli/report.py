from pathlib import Path
from typing import Any

import click
import msgspec

from prefixwatch.cli.options import source_options
from prefixwatch.core.errors import SetupError
from prefixwatch.dashboards.html import render_report
from prefixwatch.processors.reports.model import Report
from prefixwatch.processors.reports.query import DEFAULT_LIMIT, DIMENSIONS
from prefixwatch.reporting.fetch import fetch_report
from prefixwatch.reporting.tables import TABLES, as_csv, tables
from prefixwatch.reporting.text import report_text
from prefixwatch.source import Source

_FORMATS = ("table", "json", "csv", "html")


@click.command("report")
@click.option("--since", metavar="TIME", help="Such as 7d or 2027-01-02.  [default: all stored]")
@click.option("--until", metavar="TIME", help="The first time to leave out.")
@click.option(
    "--by",
    metavar="NAMES",
    help=f"Any of {', '.join(DIMENSIONS)}, tag:NAME.  "
    "[default: service, and version with --compare]",
)
@click.option("--compare", nargs=2, metavar="V1 V2", help="Set two deploys side by side.")
@click.option("--service")
@click.option("--version")
@click.option("--model")
@click.option("--conversation")
@click.option("--tenant")
@click.option("--tag", metavar="NAME=VALUE")
@click.option("--limit", type=int, help=f"The most groups.  [default: {DEFAULT_LIMIT}]")
@click.option(
    "--format",
    "shape",
    type=click.Choice(_FORMATS),
    help="[default: by the name of --output, else table]",
)
@click.option("--json", "as_json", is_flag=True, help="The same as --format json.")
@click.option(
    "--table",
    type=click.Choice(TABLES),
    help="What CSV holds.  [default: groups, or comparison with --compare]",
)
@click.option("--output", "-o", type=click.Path(dir_okay=False, path_type=Path))
@source_options
def command(
    source: Source,
    shape: str | None,
    as_json: bool,
    table: str | None,
    output: Path | None,
    **query: Any,
) -> None:
    """Show spend, cache hit rate and waste, and what to fix first."""
    suffix = output.suffix.lower()[1:] if output else ""
    shape = "json" if as_json else shape or (suffix if suffix in _FORMATS else "table")
    if table and shape != "csv":
        raise click.UsageError("--table needs --format csv.")
    report = fetch_report(source, **query)
    text = _render(report, shape, table)
    if report.truncated and shape != "table":
        click.echo(f"Only the first {len(report.groups):,} groups fit --limit.", err=True)
    if not output:
        click.echo(text, nl=False)
        return
    try:
        # Without the mark, Excel reads CSV in the local code page.
        output.write_bytes(text.encode("utf-8-sig" if shape == "csv" else "utf-8"))
    except OSError as error:
        raise SetupError(f"Cannot write {output}: {error.strerror}.") from error


def _render(report: Report, shape: str, table: str | None) -> str:
    if shape == "json":
        return msgspec.json.format(msgspec.json.encode(report)).decode() + "\n"
    if shape == "csv":
        return as_csv(tables(report)[table or ("comparison" if report.comparison else "groups")])
    if shape == "html":
        return render_report(report)
    return report_text(report) + "\n"
