"""The cause of a change to one block inside a message."""

from prefixwatch.core.causes import Edit
from prefixwatch.core.findings import Change
from prefixwatch.core.fingerprints.records import ASSISTANT, MEDIA_KINDS, TOOL_CALL_KINDS, Kind
from prefixwatch.processors.analysis.diff.alignment import describe_edit, label
from prefixwatch.processors.analysis.lookup.history import Item

_RESULTS = frozenset({Kind.TOOL_RESULT, Kind.TOOL_RESULT_WITH_MEDIA, Kind.SERVER_TOOL_RESULT})


def edited(old: Item, new: Item) -> Change:
    """The cause follows from the kind of block that was there.

    [image] -> ["(image removed)"]  media_stripped
    [result] -> [result']           tool_results_rewritten
    [call] -> [call']               tool_use_rewritten
    """
    cause: Edit
    if old.block.kind in MEDIA_KINDS and new.block.kind not in MEDIA_KINDS:
        cause = "media_stripped"
    elif old.block.kind in _RESULTS:
        cause = "tool_results_rewritten"
    elif old.block.kind in TOOL_CALL_KINDS and new.block.kind in TOOL_CALL_KINDS:
        cause = "tool_use_rewritten"
    else:
        cause = _rewrite_of(new)
    return Change(new.path, cause, describe_edit(old.block, new.block), old.path)


def removed(old: Item, message: int, index: int, moved: bool) -> Change:
    """`message` and `index` say where the block should be. If `moved`, it is somewhere else."""
    missing = Item(message, index, old.block)
    if moved:
        return Change(missing.path, _rewrite_of(missing), "block moved", old.path, True)
    detail = f"{label(old.block)} block removed, {old.block.size:,} bytes"
    return Change(missing.path, cause_of_removal(missing), detail, old.path, True)


def inserted(new: Item, moved: bool) -> Change:
    """A block that was added to a message, or moved here from elsewhere.

    [question] -> [question, document]  block_inserted
    A1 [text, call] -> A1 [call, text]  reply_rewritten
    """
    if moved:
        return Change(new.path, _rewrite_of(new), "block moved")
    cause = _rewrite_of(new) if new.block.kind == Kind.MESSAGE_FIELDS else "block_inserted"
    return Change(new.path, cause, f"{label(new.block)} block added, {new.block.size:,} bytes")


def cause_of_removal(item: Item) -> Edit:
    """The cause follows from the kind of block that is gone.

    [result, result] -> [result]        tool_results_rewritten
    [question, image] -> [question]     media_stripped
    [question, reminder] -> [question]  reminder_stripped
    """
    if item.role != ASSISTANT:
        if item.block.kind in _RESULTS:
            return "tool_results_rewritten"
        if item.block.kind in MEDIA_KINDS:
            return "media_stripped"
        if item.block.kind == Kind.TEXT:
            return "reminder_stripped"
    return _rewrite_of(item)


def _rewrite_of(item: Item) -> Edit:
    """Where no narrower cause fits, it is named after the message.

    U1 A1 U2 -> U1' A1 U2  first_message_rewritten
    U1 A1 U2 -> U1 A1' U2  reply_rewritten
    U1 A1 U2 -> U1 A1 U2'  message_edited
    """
    if item.role == ASSISTANT:
        return "reply_rewritten"
    return "message_edited" if item.message else "first_message_rewritten"
