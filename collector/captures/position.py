"""Where a capture came from, and what can be wrong with it."""

from typing import NamedTuple

MAX_ENTRY_BYTES = 512 * 2**20
"""Of one line, entry or decompressed body. The API takes 32 MB a request, and 256 MB a batch."""

TOO_LARGE = f"it is larger than {MAX_ENTRY_BYTES >> 20} MiB"


class Position(NamedTuple):
    file: str
    line: int
    """From 1. The entry's number where a format has no lines, and 0 for the file as a whole."""

    def __str__(self) -> str:
        name = self.file.replace("\n", "\\n")
        return f"{name}:{self.line}" if self.line else name


class Unreadable(NamedTuple):
    source: Position
    message: str


class BadEntry(Exception):
    """The message is for the user, and never quotes a prompt."""


class NotACapture(BadEntry):
    """Well formed, but something else."""


class NoVerdict(BadEntry):
    """It is about Claude's traffic, but lacks what an audit needs. It is reported only once."""


Record = tuple[int, bytes | memoryview | BadEntry]
"""A number, and one exchange as JSON or the reason that it cannot be read."""
