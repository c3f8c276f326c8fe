"""An audit for people: each incident once, with the text that differs."""

from collections.abc import Iterator

from prefixwatch.auditing.audit import Audit
from prefixwatch.auditing.text_diff import Edit, Reread, text_diffs
from prefixwatch.text.findings import labelled, mismatch_lines, printable, warning_lines
from prefixwatch.text.money import (
    cache_miss_lines,
    coverage_lines,
    dropped_thinking_lines,
    opportunity_lines,
    totals_lines,
)

MAX_DIFFS = 100


def text_report(audit: Audit, reread: Reread) -> str:
    found = audit.findings
    misses = [(str(audit.source(f)), f.cache_miss) for f in found if f.cache_miss]
    counts = (
        f"requests: {audit.money.totals.requests}, with no response: {audit.captured.unanswered}, "
        f"mismatches: {sum(len(f.mismatches) for f in found)}, "
        f"warnings: {sum(len(f.warnings) for f in found)}, cache misses: {len(misses)}"
    )
    lines = [
        *finding_lines(audit, reread),
        *cache_miss_lines(misses),
        *opportunity_lines(audit.opportunities()),
        *dropped_thinking_lines(audit.money.dropped_thinking),
        *totals_lines(audit.money.totals),
        *coverage_lines(audit.money.replayed_share),
    ]
    return printable("\n".join([*lines, counts]))


def finding_lines(audit: Audit, reread: Reread) -> Iterator[str]:
    """Of the mismatches and warnings. They are not yet `printable`."""
    incidents = audit.incidents()
    edits = {
        number: Edit(change, producer, source)
        for number, ((source, mismatch), *_) in enumerate(incidents[:MAX_DIFFS])
        for change in mismatch.edits
        if change.path == mismatch.first_changed and (producer := audit.producer(mismatch))
    }
    diffs = dict(zip(edits, text_diffs(list(edits.values()), reread), strict=True))
    for number, ((source, mismatch), *repeats) in enumerate(incidents):
        producer = audit.producer(mismatch)
        again = f"{len(repeats)} more, the last at {repeats[-1][0]}" if repeats else None
        yield f"{source}: {mismatch.reason}, incident {mismatch.incident}"
        yield from labelled([("produced at", producer and str(producer)), ("repeats", again)])
        yield from mismatch_lines(mismatch)
        # The bar keeps a CI runner from taking a line of a prompt for a command.
        yield from (f"  | {line}" for line in diffs.get(number, ()))
        yield ""
    if len(incidents) > MAX_DIFFS:
        yield f"The text that differs is shown for the first {MAX_DIFFS} incidents only.\n"
    for findings in audit.findings:
        for warning in findings.warnings:
            yield f"{audit.source(findings)}: warning: {warning.kind}"
            yield from warning_lines(warning)
            yield ""
