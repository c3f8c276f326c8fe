"""Recognizes system messages that a serializer moved into `system`."""

from msgspec.structs import replace

from prefixwatch.core.findings import Change
from prefixwatch.core.fingerprints.columns import positions
from prefixwatch.core.fingerprints.records import IGNORED, ROLE, SYSTEM, Kind
from prefixwatch.processors.analysis.diff.head_changes import line_count
from prefixwatch.processors.analysis.lookup.history import History, Item

# Room for the separator or tags that a serializer puts around each message it merges.
_WRAPPING_BYTES = 64


def mark_hoisted(changes: list[Change], old: History, new: History) -> list[Change]:
    """Gives both ends of each move this cause: the block of `system`, and where the message was.

    system "rules", U1 S A1 -> system "rules" + S, U1 A1  system_message_hoisted
    """
    sent = {item.block.digest for item in _system_texts(new)}
    lost = [item for item in _system_texts(old) if item.block.digest not in sent]
    if not lost:
        return changes
    targets, sources = set(), set()
    for change in changes:
        if change.cause == "system_rerendered" and (moved := _taken_in(change, lost, old, new)):
            targets.add(change.path)
            sources |= {f"messages.{item.message}" for item in moved}
    return [
        replace(change, cause="system_message_hoisted")
        if change.path in targets
        or (change.cause == "reminder_stripped" and change.produced_path in sources)
        else change
        for change in changes
    ]


def _system_texts(history: History) -> list[Item]:
    sent = positions(history.blocks.flagged(ROLE | IGNORED, SYSTEM))
    return [history.item(at) for at in sent if history.blocks.kinds[at] == Kind.TEXT]


def _taken_in(change: Change, lost: list[Item], old: History, new: History) -> list[Item]:
    """The lost messages that this block of `system` is, or has grown by."""
    if change.removed:
        return []
    index = _index(change.path)
    if same := [item for item in lost if item.block.digest == new.system[index].digest]:
        return same
    growth = new.system[index].size
    if change.produced_path:
        before = _index(change.produced_path)
        if line_count(new, index) <= line_count(old, before):
            return []
        growth -= old.system[before].size
    sizes = [item.block.size for item in lost]
    return lost if min(sizes) <= growth <= sum(sizes) + _WRAPPING_BYTES * len(lost) else []


def _index(path: str) -> int:
    return int(path.partition(".")[2] or 0)
