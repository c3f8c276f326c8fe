"""A report for a terminal."""

from collections.abc import Iterator, Sequence
from datetime import timedelta

from prefixwatch.core.counts import counted
from prefixwatch.core.money import usd
from prefixwatch.processors.analysis.cache.opportunities import TTL_CAUSES
from prefixwatch.processors.analysis.cache.savings import Saving
from prefixwatch.processors.prices.price_file import VARIABLE
from prefixwatch.processors.reports.model import Comparison, Measures, Report
from prefixwatch.text.findings import labelled, one_line, printable
from prefixwatch.text.money import coverage_lines, dollar_cells, dropped_thinking_lines, pace, saved
from prefixwatch.text.table import table

_MOST_GROUPS, _MOST_ITEMS = 50, 10
_MEASURES = ["requests", "spend", "wasted", "avoidable", "hit rate", "reachable"]


def report_text(report: Report) -> str:
    sections = (_comparisons, _savings, _summary, _ttl, _dropped_thinking)
    return printable("\n\n".join(filter(None, ("\n".join(part(report)) for part in sections))))


def scope_text(report: Report) -> str:
    edges = ("from", report.since), ("until", report.until)
    period = " ".join(f"{word} {time:%Y-%m-%d %H:%M}" for word, time in edges if time)
    filters = [f"{name} {value}" for name, value in report.filters.items()]
    return ", ".join([f"{period} UTC" if period else "in all that is stored", *filters])


def _summary(report: Report) -> Iterator[str]:
    yield f"Spend and waste {scope_text(report)}\n"
    labels = report.by or [""]
    rows = [[*g.group.values(), *_measures(g)] for g in report.groups[:_MOST_GROUPS]]
    total = ["total", *[""] * (len(labels) - 1), *_measures(report.totals)]
    yield from table([[*labels, *_MEASURES], *rows, total], len(labels))
    if (more := len(report.groups) - _MOST_GROUPS) > 0 or report.truncated:
        count = "More" if report.truncated else f"{more:,} more"
        yield f"{count} groups are in the total. --format csv lists as many as --limit."
    if report.since and (start := report.timeline[0].start) - report.since >= timedelta(days=1):
        yield (
            f"\nNothing in this range is stored from before {start:%Y-%m-%d}: there was no "
            "traffic, or it has expired."
        )
    if unpriced := report.totals.unpriced_requests:
        yield (
            f"\nThe dollars leave out {counted(unpriced, 'request')} with no price: "
            f"{', '.join(report.unpriced_models)}. Name their models in the file at {VARIABLE}."
        )


def _measures(row: Measures) -> list[str]:
    return [
        f"{row.requests:,}",
        *dollar_cells(row),
        f"{row.cache_hit_rate:.1%}",
        f"{row.reachable_hit_rate:.1%}",
    ]


def _comparisons(report: Report) -> Iterator[str]:
    for at, pair in enumerate(report.comparison):
        yield "\n" * bool(at) + f"Per request: {one_line(pair.service)}\n"
        yield from table([["", pair.before.version, pair.after.version, "change"], *_rows(pair)], 1)


def _rows(pair: Comparison) -> list[list[str]]:
    rows = [["requests", f"{pair.before.requests:,}", f"{pair.after.requests:,}", ""]]
    for label, name in (("own", "own_failures"), ("inherited", "inherited_failures")):
        counts = [(getattr(side, name), side.requests) for side in (pair.before, pair.after)]
        change = 100 * (counts[1][0] / counts[1][1] - counts[0][0] / counts[0][1])
        cells = [f"{failed:,} ({failed / requests:.1%})" for failed, requests in counts]
        rows.append([f"mismatches, {label}", *cells, f"{change:+.1f} points"])
    for label, name, shape in (
        ("spend", "cost_usd", "${:,.4f}"),
        ("wasted", "wasted_usd", "${:,.4f}"),
        ("avoidable", "avoidable_usd", "${:,.4f}"),
        ("cache misses", "cache_misses", "{:.1%}"),
        ("prompt tokens", "prompt_tokens", "{:,.0f}"),
        ("hit rate", "cache_hit_rate", "{:.1%}"),
        ("reachable", "reachable_hit_rate", "{:.1%}"),
    ):
        old, new = getattr(pair.before, name), getattr(pair.after, name)
        cells = [usd(None) if value is None else shape.format(value) for value in (old, new)]
        moved = "" if None in (old, new) else "+-"[new < old] + shape.format(abs(new - old))
        rows.append([label, *cells, moved.replace("%", " points")])
    return rows


def _savings(report: Report) -> Iterator[str]:
    yield "Fix first" if report.savings else "Nothing to save was found."
    for rank, line in enumerate(report.savings[:_MOST_ITEMS], 1):
        where = one_line(" ".join(filter(None, (line.service, line.environment))))
        yield f"\n{rank}. {_worth(line)}  {where}  {line.kind}"
        yield from labelled(
            [
                ("wasted" if line.measured else "would save", saved(line)),
                ("a month", pace(line)),
                ("deploy", _deploys(line)),
                ("model", line.model),
                ("call site", line.call_site),
                ("example", line.request_id),
                ("seen", line.detail),
                ("fix", line.fix),
            ]
        )
    yield from _more(report.savings)
    yield from _limits_of_the_list(report)


def _worth(line: Saving) -> str:
    if line.fixed_in:
        return f"already fixed in {one_line(line.fixed_in)}"
    if line.saving_usd is None:
        return usd(None)
    return f"{usd(line.monthly_usd)} a month" if line.saving_usd else "no saving"


def _deploys(line: Saving) -> str:
    return " to ".join(filter(None, dict.fromkeys((line.since_version, line.version))))


def _limits_of_the_list(report: Report) -> Iterator[str]:
    if expired := [cause for cause in report.causes if cause.cause in TTL_CAUSES]:
        misses = sum(cause.cache_misses for cause in expired)
        yield (
            f"\nExpired entries caused {misses:,} of the misses. They are listed only where the 1h "
            "TTL would save more than its dearer writes cost."
        )
    for line in coverage_lines(report.replayed_share, may_wait=True):
        yield f"\n{line}"


def _dropped_thinking(report: Report) -> Iterator[str]:
    yield from list(dropped_thinking_lines(report.dropped_thinking[:_MOST_ITEMS]))[:-1]
    yield from _more(report.dropped_thinking)


def _ttl(report: Report) -> Iterator[str]:
    if not report.ttl:
        return
    yield f"Cost of cached tokens under each TTL (estimated{_sampled(report)})\n"
    rows = [
        [
            *(each.service, each.current, each.cheaper, usd(each.difference_usd)),
            *(usd(each.cost_5m_usd), usd(each.cost_1h_usd), f"{each.gaps_5m_to_1h:.0%}"),
        ]
        for each in report.ttl[:_MOST_GROUPS]
    ]
    header = ["service", "uses", "cheaper", "by", "at 5m", "at 1h", "gaps of 5-60 min"]
    yield from table([header, *rows], 3)
    yield from _more(report.ttl, _MOST_GROUPS)


def _sampled(report: Report) -> str:
    share = report.sampled_share
    return f" from {share * 100:.2g}% of the traffic" if share < 0.995 else ""


def _more(items: Sequence[object], shown: int = _MOST_ITEMS) -> Iterator[str]:
    if len(items) > shown:
        yield f"\n{len(items) - shown} more are in --format json."
