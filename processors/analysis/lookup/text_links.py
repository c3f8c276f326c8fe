"""Links plain chat, which has no thinking or tool call, by the text of the last reply.

Text alone is weak evidence: an application may seed many histories with one greeting, or show an
answer to a grader. So the rest of the two requests must also be of one conversation.
"""

from prefixwatch.core.exchange import Exchange
from prefixwatch.core.fingerprints.columns import Blocks
from prefixwatch.core.fingerprints.records import (
    ASSISTANT,
    LINE_CHARS,
    ROLE,
    STARTS_MESSAGE,
    message_links,
    text_link,
)


def last_text_link(exchange: Exchange) -> int:
    """The `text_link` of the last assistant message, if that has no link of a surer kind."""
    if exchange.continues_thread or not exchange.intact:
        return 0
    blocks = Blocks.of(exchange.messages)
    reply = list(blocks.between(*_last_reply(blocks)))
    return 0 if any(message_links(reply)) else text_link(reply)


def is_same_chat(earlier: Exchange, later: Exchange) -> bool:
    """Either both were tagged as one, or one agent made both and an earlier message is in both."""
    if not earlier.intact or (earlier.model, earlier.tool_names) != (later.model, later.tool_names):
        return False
    if earlier.conversation_id and later.conversation_id:
        return earlier.conversation_id == later.conversation_id
    sent = Blocks.of(later.messages)
    before_reply = sent.between(0, _last_reply(sent)[0])
    shared = set(before_reply.digests()).intersection(Blocks.of(earlier.messages).digests())
    return bool(shared) and _systems_are_alike(earlier, later)


def _last_reply(blocks: Blocks) -> tuple[int, int]:
    stop = blocks.flagged(ROLE, ASSISTANT).rfind(1) + 1
    return max(blocks.flagged(STARTS_MESSAGE, STARTS_MESSAGE).rfind(1, 0, stop), 0), stop


def _systems_are_alike(one: Exchange, other: Exchange) -> bool:
    """They open with the same line, or have a block that differs at most in its digits."""
    return one.system_lines[:LINE_CHARS] == other.system_lines[:LINE_CHARS] or bool(
        set(Blocks.of(one.system).extras()).intersection(Blocks.of(other.system).extras())
    )
