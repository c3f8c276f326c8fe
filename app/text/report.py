"""A report for a terminal."""

from collections.abc import Iterator, Sequence
from datetime import timedelta

from prefixwatch.core.money import usd
from prefixwatch.processors.prices.price_file import VARIABLE
from prefixwatch.processors.reports.model import Comparison, Fix, Measures, Report
from prefixwatch.text.findings import counted, labelled, one_line, printable
from prefixwatch.text.table import table

_MOST_GROUPS, _MOST_ITEMS = 50, 10
_MEASURES = ["requests", "spend", "wasted", "hit rate", "reachable"]


def report_text(report: Report) -> str:
    sections = (_summary, _comparisons, _fixes, _opportunities, _ttl)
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
        usd(None if row.unpriced else row.cost_usd),
        usd(None if row.unpriced else row.wasted_usd),
        f"{row.cache_hit_rate:.1%}",
        f"{row.reachable_hit_rate:.1%}",
    ]


def _comparisons(report: Report) -> Iterator[str]:
    for at, pair in enumerate(report.comparison):
        yield "\n" * bool(at) + f"Per request: {one_line(pair.service)}\n"
        yield from table([["", pair.before.version, pair.after.version, "change"], *_rows(pair)], 1)


def _rows(pair: Comparison) -> list[list[str]]:
    rows = [["requests", f"{pair.before.requests:,}", f"{pair.after.requests:,}", ""]]
    for label, name, shape in (
        ("spend", "cost_usd", "${:,.4f}"),
        ("wasted", "wasted_usd", "${:,.4f}"),
        ("cache misses", "cache_misses", "{:.1%}"),
        ("prompt tokens", "prompt_tokens", "{:,.0f}"),
        ("hit rate", "cache_hit_rate", "{:.1%}"),
        ("reachable", "reachable_hit_rate", "{:.1%}"),
    ):
        old, new = getattr(pair.before, name), getattr(pair.after, name)
        cells = [usd(None) if value is None else shape.format(value) for value in (old, new)]
        change = "" if None in (old, new) else "+-"[new < old] + shape.format(abs(new - old))
        rows.append([label, *cells, change.replace("%", " points")])
    return rows


def _fixes(report: Report) -> Iterator[str]:
    yield "Fix first (measured waste)" if report.fixes else "No cache misses."
    for rank, fix in enumerate(report.fixes[:_MOST_ITEMS], 1):
        what = " ".join(filter(None, (fix.cause, fix.edit or fix.parameter)))
        yield f"\n{rank}. {usd(fix.wasted_usd)}  {one_line(fix.service)}  {what}"
        yield from labelled(
            [
                (
                    "missed",
                    f"{fix.missed_tokens:,} tokens in {counted(fix.cache_misses, 'request')}",
                ),
                ("since", _since(fix)),
                ("latest", " - ".join(filter(None, (fix.first_changed, fix.detail)))),
                ("fix", fix.fix),
            ]
        )
    yield from _more(report.fixes)


def _since(fix: Fix) -> str:
    first, last = (
        f"{f'deploy {version}, ' if version else ''}{time:%Y-%m-%d %H:%M}"
        for version, time in (
            (fix.since_version, fix.first_seen),
            (fix.last_version, fix.last_seen),
        )
    )
    return first if first == last else f"{first}; last seen: {last}"


def _opportunities(report: Report) -> Iterator[str]:
    if report.opportunities:
        yield f"Opportunities (estimated{_sampled(report)}, not counted as waste)"
    shown = report.opportunities[:_MOST_ITEMS]
    for kind, fix in {each.kind: each.fix for each in shown}.items():
        yield f"\n{kind}"
        for each in (each for each in shown if each.kind == kind):
            deploy = " ".join(filter(None, (each.service, each.version, each.model)))
            yield from labelled([(usd(each.saving_usd), f"{deploy}: {each.detail}")])
        yield from labelled([("fix", fix)])
    yield from _more(report.opportunities)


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
    return f" from {share * 100:.2g}% of conversations" if share < 0.995 else ""


def _more(items: Sequence[object], shown: int = _MOST_ITEMS) -> Iterator[str]:
    if len(items) > shown:
        yield f"\n{len(items) - shown} more are in --format json."
