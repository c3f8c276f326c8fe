"""The bounded queue of spans that wait for the collector."""

from collections import deque
from typing import NamedTuple


class Letter(NamedTuple):
    span: bytes
    service: str
    version: str
    mismatch: bool


class Outbox:
    """Keeps the order of arrival, so that a producer is sent before the request that fails on it.

    When full it drops the oldest healthy span, and a mismatch only when no other is left. It does
    no locking of its own.
    """

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._letters: deque[Letter] = deque()
        # Mismatches that were passed over for dropping. All are older than any of `_letters`.
        self._spared: deque[Letter] = deque()
        self.bytes = 0

    def __len__(self) -> int:
        return len(self._spared) + len(self._letters)

    def add(self, letter: Letter) -> int:
        """Returns how many were dropped to make room."""
        self._letters.append(letter)
        self.bytes += len(letter.span)
        return self._trim()

    def take(self, max_bytes: int) -> list[Letter]:
        """The oldest, and at least one if there is any."""
        taken: list[Letter] = []
        while queue := self._spared or self._letters:
            size = len(queue[0].span)
            if taken and size > max_bytes:
                break
            max_bytes -= size
            self.bytes -= size
            taken.append(queue.popleft())
        return taken

    def put_back(self, letters: list[Letter]) -> int:
        """Returns how many were dropped to make room."""
        self._letters.extendleft(reversed([*letters, *self._spared]))
        self._spared.clear()
        self.bytes += sum(len(letter.span) for letter in letters)
        return self._trim()

    def _trim(self) -> int:
        dropped = 0
        while self.bytes > self._max_bytes:
            while self._letters and self._letters[0].mismatch:
                self._spared.append(self._letters.popleft())
            self.bytes -= len((self._letters or self._spared).popleft().span)
            dropped += 1
        return dropped
