"""Where each message block sits, as the client sent it and as a 400 counts it."""

from collections.abc import Iterator, Sequence

from prefixwatch.core.fingerprints import ROLE, STARTS_MESSAGE, SYSTEM, THINKING_KINDS, Block, Kind


def block_path(message: int, index: int) -> str:
    return f"messages.{message}.content.{index}"


def places(blocks: Sequence[Block], folded: bool = False) -> Iterator[tuple[int, int]]:
    """The message index and content index of each block.

    With `folded`, system messages and runs of one role count as part of the message before.
    """
    message, index, role = -1, 0, 0
    for block in blocks:
        if block.flags & STARTS_MESSAGE:
            new_role = block.flags & ROLE
            if not (folded and message >= 0 and new_role in (role, SYSTEM)):
                message, index, role = message + 1, 0, new_role
        yield message, index
        index += block.kind < Kind.MESSAGE_FIELDS


def find_thinking(blocks: Sequence[Block], path: str, folded: bool = False) -> int | None:
    """The position in `blocks` of the thinking block at `path`, if there is one."""
    for position, place in enumerate(places(blocks, folded)):
        if blocks[position].kind in THINKING_KINDS and block_path(*place) == path:
            return position
    return None
