"""A finding in plain words, for a terminal or a failing test."""

import re
import textwrap
from collections.abc import Iterable

from prefixwatch.core.counts import counted
from prefixwatch.core.findings import Finding, Mismatch, RequestWarning

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_MAX_CHANGES = 8

_OUTCOMES = {
    "dropped": "the API dropped {blocks}",
    "rejected": "the API rejected the request (400) over {blocks}",
    "allowed": "the API does not enforce the check here yet, and let through {blocks}",
    "unreported": "the API did not report, but fingerprints show {blocks} failing",
}


def printable(text: str) -> str:
    """Escapes what a terminal would obey, so that users' text stays text."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


def one_line(text: str) -> str:
    return printable(text).replace("\n", "\\n").replace("\t", "\\t")


def labelled(rows: Iterable[tuple[str, str | None]]) -> list[str]:
    """Indented `label  text` lines, wrapped. Rows with no text are left out."""
    return [
        textwrap.fill(
            text,
            100,
            initial_indent=f"  {label:<14}",
            subsequent_indent=" " * 16,
            break_long_words=False,
            break_on_hyphens=False,
        )
        for label, text in rows
        if text
    ]


def code_rows(finding: Finding) -> list[tuple[str, str]]:
    """Rows for `labelled` that say whose code it was."""
    framework = f" ({finding.framework})" if finding.framework else ""
    if finding.made_by:
        called = f", called from {finding.call_site}" if finding.call_site else ""
        whose = "made by", f"{finding.made_by}{framework}{called}"
    elif finding.call_site:
        whose = "called from", f"{finding.call_site}{framework}"
    else:
        whose = "framework", finding.framework
    elsewhere = finding.producer_call_site != finding.call_site
    return [
        whose,
        ("produced by", finding.producer_call_site if elsewhere else ""),
        ("edited at", finding.edit_site),
    ]


def mismatch_lines(mismatch: Mismatch) -> list[str]:
    blocks = counted(mismatch.blocks, "thinking block")
    outcome = _OUTCOMES[mismatch.outcome].format(blocks=blocks)
    others = [f"{e.path} ({e.cause})" for e in mismatch.edits if e.path != mismatch.first_changed]
    if len(others) > _MAX_CHANGES:
        others[_MAX_CHANGES:] = ["and more"]
    return labelled(
        [
            ("outcome", f"{outcome}, from {mismatch.block_path}"),
            ("first changed", mismatch.first_changed),
            ("cause", ": ".join(filter(None, (mismatch.cause, mismatch.detail)))),
            *code_rows(mismatch),
            ("edited by", mismatch.edited_by),
            ("recovered by", mismatch.recovery),
            ("also changed", ", ".join(others)),
            ("the API says", mismatch.api_diagnosis),
            ("fix", mismatch.fix),
            ("for now", mismatch.for_now),
        ]
    )


def warning_lines(warning: RequestWarning) -> list[str]:
    return labelled(
        [
            ("block", warning.path),
            ("first changed", warning.first_changed),
            ("cause", ": ".join(filter(None, (warning.cause, warning.detail)))),
            *code_rows(warning),
            ("fix", warning.fix),
            ("for now", warning.for_now),
        ]
    )
