"""An audit as GitHub Actions workflow commands, which show on the run and the pull request."""

from collections.abc import Iterable, Iterator

from prefixwatch.auditing.audit import Audit
from prefixwatch.collector.captures.position import Position, Unreadable
from prefixwatch.core.findings import PREFIX_MISMATCH
from prefixwatch.text.findings import mismatch_lines, printable, warning_lines

_MESSAGE = {ord("%"): "%25", ord("\n"): "%0A"}
_PROPERTY = _MESSAGE | {ord(":"): "%3A", ord(","): "%2C"}


def annotations(audit: Audit, problems: Iterable[Unreadable]) -> Iterator[str]:
    """They hold no prompt text."""
    for (source, mismatch), *_ in audit.incidents():
        level = "error" if mismatch.reason == PREFIX_MISMATCH else "warning"
        title = f"{mismatch.reason}: {mismatch.cause}"
        yield _command(level, source, title, mismatch_lines(mismatch))
    for findings in audit.findings:
        for warning in findings.warnings:
            yield _command("warning", audit.source(findings), warning.kind, warning_lines(warning))
    for source, message in problems:
        yield _command("error", source, "Unreadable capture", [message])


def _command(level: str, source: Position, title: str, lines: list[str]) -> str:
    properties = {"file": source.file, "line": source.line, "title": title}
    named = ",".join(f"{k}={str(v).translate(_PROPERTY)}" for k, v in properties.items() if v)
    message = "\n".join(lines).translate(_MESSAGE)
    return printable(f"::{level} {named}::{message}")
