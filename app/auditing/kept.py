"""Shows the text of an edit, from the pair of calls that the hook kept."""

from collections.abc import Iterable
from pathlib import Path

from prefixwatch.auditing.text_diff import Edit, text_diffs
from prefixwatch.collector.builder import Builder
from prefixwatch.collector.call import Call
from prefixwatch.collector.captures.files import CaptureFiles
from prefixwatch.collector.hook.kept import KEY, kept_file
from prefixwatch.core.exchange import Exchange
from prefixwatch.core.findings import Change
from prefixwatch.processors.analysis.diff.changes import block_changes, changes_since
from prefixwatch.processors.analysis.lookup.history import History
from prefixwatch.text.findings import printable

MAX_CHANGES = 3


def kept_lines(folder: Path, request_ids: Iterable[str]) -> list[str]:
    """For the first of these failing requests that was kept, or else the reason for none."""
    folder = folder.expanduser()
    paths = (kept_file(folder, request_id) for request_id in request_ids if request_id)
    try:
        lines = next((_lines(path) for path in paths if path.exists()), None)
    except OSError as error:
        lines = [f"The kept text in {folder} cannot be read: {error.strerror}."]
    none = (
        f"No text was kept in {folder} for these requests. The hook keeps it on the machine that "
        "made the call, if `keep_text` was set and one process made both calls."
    )
    return list(map(printable, lines or [none]))


def _lines(path: Path) -> list[str]:
    with CaptureFiles([str(path)]) as files:
        calls = {at: call for at, call in files.calls() if isinstance(call, Call)}
    exchanges = [x for call in calls.values() for x in Builder(KEY).build(call)]
    if len(exchanges) < 2:
        reason = files.problems[0].message if files.problems else "it lacks a call"
        return [f"The kept text in {path} cannot be read: {reason}"]
    producer, failing, *_ = calls
    changes = _changes(exchanges[0], exchanges[1])[:MAX_CHANGES]
    edits = [Edit(change, producer, failing) for change in changes]
    lines = [f"The text, from {path}:"]
    for change, diff in zip(changes, text_diffs(edits, lambda _: calls.items()), strict=True):
        lines += [f"  {change.path}: {change.cause}", *(f"  | {line}" for line in diff)]
    return lines if changes else [f"The two calls in {path} show no edit of their text."]


def _changes(producer: Exchange, failing: Exchange) -> list[Change]:
    produced, request = History(producer, reply=True), History(failing)
    carried = [request.position_of(link) for link in producer.reply_links]
    found = next((block_changes(produced, request, at) for at in carried if at is not None), [])
    # The edit may lie after the thinking, in the rest of the reply.
    return found or changes_since(produced, request)
