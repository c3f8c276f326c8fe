"""The bounded queue of spans that wait for the collector."""

from collections import OrderedDict
from dataclasses import dataclass
from itertools import chain, islice
from operator import attrgetter

from opentelemetry.sdk.trace import ReadableSpan


@dataclass(slots=True)
class Letter:
    span: ReadableSpan
    size: int
    mismatch: bool
    number: int = 0
    """Its turn in the order of arrival, from 1."""
    misses: int = 0
    """How often it has been sent alone and not taken."""
    failed_at: int | None = None
    """How many exports the collector had taken at the last of those misses."""
    strikes: int = 0
    """How many of its misses came after the collector had taken other spans since the last."""


class Outbox:
    """Keeps the order of arrival, so that a producer is sent before the request that fails on it.

    A span stays here while it is being sent. When full, the outbox drops the oldest healthy span,
    and a mismatch only when no other is left. It does no locking of its own.
    """

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._letters: OrderedDict[int, Letter] = OrderedDict()
        self._healthy: OrderedDict[int, None] = OrderedDict()
        self._being_sent: set[int] = set()
        self.bytes = self.added = 0

    def __len__(self) -> int:
        return len(self._letters)

    def holds_any_up_to(self, number: int) -> bool:
        return next(iter(self._letters), number + 1) <= number

    def add(self, letter: Letter) -> int:
        """Returns how many were dropped to make room."""
        letter.number = self.added = self.added + 1
        self._letters[letter.number] = letter
        if not letter.mismatch:
            self._healthy[letter.number] = None
        self.bytes += letter.size
        dropped = 0
        while self.bytes > self._max_bytes:
            numbers = chain(self._healthy, self._letters)
            self.remove([self._letters[next(x for x in numbers if x not in self._being_sent)]])
            dropped += 1
        return dropped

    def next_batch(self, max_bytes: int, max_spans: int) -> list[Letter]:
        """The oldest, and at least one. None is dropped until the next batch is chosen."""
        batch: list[Letter] = []
        for letter in islice(self._letters.values(), max_spans):
            max_bytes -= letter.size
            if batch and max_bytes < 0:
                break
            batch.append(letter)
        self._being_sent = {letter.number for letter in batch}
        return batch

    def least_tried(self) -> list[Letter]:
        """A batch of one."""
        letter = min(self._letters.values(), key=attrgetter("misses"))
        self._being_sent = {letter.number}
        return [letter]

    def remove(self, letters: list[Letter]) -> None:
        for letter in letters:
            del self._letters[letter.number]
            self._healthy.pop(letter.number, None)
            self.bytes -= letter.size
