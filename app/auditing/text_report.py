"""An audit for people: each incident once, with the text that differs."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping

from prefixwatch.auditing.audit import Audit
from prefixwatch.auditing.money_text import cache_miss_lines, totals_lines
from prefixwatch.auditing.text_diff import text_diff
from prefixwatch.collector.call import Call
from prefixwatch.collector.captures.jsonl import Source
from prefixwatch.core.findings import Mismatch
from prefixwatch.finding_text import labelled, mismatch_lines, printable, warning_lines

Reread = Callable[[Collection[Source]], Mapping[Source, Call]]
"""An audit keeps fingerprints only, so the few calls to show are read again."""


def text_report(audit: Audit, reread: Reread) -> str:
    return printable("\n".join(_lines(audit, reread)))


def _lines(audit: Audit, reread: Reread) -> Iterator[str]:
    # A new edit under an old incident is shown on its own.
    incidents: dict[tuple[str, ...], list[tuple[Source, Mismatch]]] = defaultdict(list)
    for findings in audit.findings:
        for mismatch in findings.mismatches:
            source = audit.sources[findings.exchange.key]
            incidents[mismatch.incident, *mismatch.changes].append((source, mismatch))
    firsts = [requests[0] for requests in incidents.values()]
    producers = {audit.sources[m.producer_key] for _, m in firsts if m.first_changed}
    calls = reread(producers | {source for source, m in firsts if m.first_changed})

    for (source, mismatch), *repeats in incidents.values():
        producer = audit.sources.get(mismatch.producer_key)
        yield f"{_place(source)}: {mismatch.reason}, incident {mismatch.incident}"
        again = f"{len(repeats)} more, the last at {_place(repeats[-1][0])}" if repeats else None
        yield from labelled([("produced at", producer and _place(producer)), ("repeats", again)])
        yield from mismatch_lines(mismatch)
        for edit in mismatch.edits:
            if producer and edit.path == mismatch.first_changed:
                yield from (
                    f"    {line}" for line in text_diff(edit, calls[producer], calls[source])
                )
        yield ""
    for findings in audit.findings:
        for warning in findings.warnings:
            yield f"{_place(audit.sources[findings.exchange.key])}: warning: {warning.kind}"
            yield from warning_lines(warning)
            yield ""
    yield from cache_miss_lines(
        (_place(audit.sources[f.exchange.key]), f.cache_miss)
        for f in audit.findings
        if f.cache_miss
    )
    yield from totals_lines(audit.totals)
    result = audit.as_json()
    counts = [f"{name.replace('_', ' ')}: {len(result[name])}" for name in list(result)[:3]]
    yield ", ".join([f"requests: {result['totals']['requests']}", *counts])


def _place(source: Source) -> str:
    return f"{source.file}:{source.line}"
