"""What to say when nothing is found, so that a typo or a wrong server is not taken for health."""

from prefixwatch.core.counts import counted
from prefixwatch.core.dimensions import NAMES
from prefixwatch.processors.reports.model import Report
from prefixwatch.reporting.fetch import fetch_report
from prefixwatch.sources.source import Source
from prefixwatch.text.findings import printable
from prefixwatch.text.report import scope_text

_MOST_LISTED = 10


def no_mismatches(source: Source, wanted: str | None, **scope: str | None) -> str:
    """`wanted` is the cause or incident that was asked for."""
    report = fetch_report(source, None, **scope)
    if not (requests := report.totals.requests):
        return f"No mismatches. {no_requests(source, report)}"
    matching = f" for {wanted}" if wanted else ""
    among = f"{counted(requests, 'request')} {scope_text(report)}"
    return printable(f"No mismatches{matching} among {among}.")


def no_requests(source: Source, report: Report) -> str:
    """Says what is stored instead."""
    names = [name for name in NAMES if name in report.filters] or ["service"]
    stored = fetch_report(source, by=",".join(names), limit=_MOST_LISTED)
    if not stored.timeline:
        return f"No requests have reached {source.name()}. `prefixwatch doctor` finds out why."
    first, last = (f"{stored.timeline[at].start:%Y-%m-%d}" for at in (0, -1))
    days = first if first == last else f"{first} to {last}"
    values = [" ".join(value or "-" for value in each.group.values()) for each in stored.groups]
    return printable(
        f"No requests {scope_text(report)}.\n{source.name()} has requests from {days}, "
        f"for {' and '.join(names)}: {', '.join(values + ['...'] * stored.truncated)}"
    )
