"""Finds the entries of JSON that is not one a line: arrays, HAR, cassettes, laid-out objects.

Only one entry is held at a time, and those around a broken one are still read. Streaming parsers
stop at the first error or NaN, so the standard decoder is used to find where each value ends.
"""

import json
import re
from collections.abc import Iterator

from prefixwatch.collector.captures.position import (
    MAX_ENTRY_BYTES,
    TOO_LARGE,
    BadEntry,
    Record,
)

CONTAINER = re.compile(
    rb'\s*\{\s*(?:"(?:version|recorded_with)"\s*:[^,]{1,99},\s*)?'
    rb'"(?:log"\s*:\s*\{|(?:(?:http_)?interactions|events)"\s*:\s*\[|messageType")'
)
"""The start of a HAR file, a JSON cassette or a batch of CloudWatch's events."""

_LISTS = ('"entries"', '"interactions"', '"http_interactions"', '"events"', '"logEvents"')
_GAP = re.compile(r"[ \t\r\n,:]*")
_LOOKAHEAD = 256

_scan = json.JSONDecoder(strict=False, parse_int=len, parse_float=len).raw_decode


def json_entries(chunks: Iterator[bytes]) -> Iterator[Record]:
    return enumerate(_Reader(chunks).entries(), 1)


class _Reader:
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        # Latin-1 gives each byte a character, so a slice turns back into the same bytes.
        self._text = ""
        self._at = 0
        self._indent: str | None = ""
        """What precedes the next value on its line, if that is only space."""

    def entries(self) -> Iterator[bytes | BadEntry]:
        try:
            while mark := self._peek():
                if mark == "[":
                    yield from self._items()
                elif CONTAINER.match(
                    self._text[self._at : self._at + _LOOKAHEAD].encode("latin-1")
                ):
                    yield from self._members()
                else:
                    yield from self._entry()
        except BadEntry as error:
            yield error

    def _members(self, in_log: bool = False) -> Iterator[bytes | BadEntry]:
        for _ in self._until("}"):
            name, mark = self._value(), self._peek()
            if name == '"log"' and mark == "{" and not in_log:
                yield from self._members(in_log=True)
            elif name in _LISTS and mark == "[":
                yield from self._items()
            else:
                self._value()

    def _items(self) -> Iterator[bytes | BadEntry]:
        for _ in self._until("]"):
            yield from self._entry()

    def _until(self, closing: str) -> Iterator[None]:
        self._at += 1
        while (mark := self._peek()) != closing:
            if not mark:
                raise BadEntry("the file is cut off here")
            yield
        self._at += 1

    def _entry(self) -> Iterator[bytes | BadEntry]:
        indent = self._indent
        try:
            yield self._value().encode("latin-1")
        except BadEntry as error:
            if indent is None or not self._skip_to(f"\n{indent}{{"):
                raise BadEntry(f"{error}; nothing after it can be read") from None
            yield error

    def _value(self) -> str:
        while True:
            try:
                _, end = _scan(self._text, self._at)
            except RecursionError:
                raise BadEntry("it is nested too deeply") from None
            except json.JSONDecodeError as error:
                at_end = error.pos + 10 > len(self._text) or error.msg.startswith("Unterminated")
                if len(self._text) - self._at > MAX_ENTRY_BYTES:
                    raise BadEntry(TOO_LARGE) from None
                if not at_end:
                    raise BadEntry(f"it is not valid JSON: {error.msg}") from None
                if not self._read_more():
                    raise BadEntry("it is cut off") from None
            else:
                start, self._at = self._at, end
                return self._text[start:end]

    def _peek(self) -> str:
        """Moves to the next value or bracket. Empty at the end of the file."""
        while True:
            gap = _GAP.match(self._text, self._at)
            assert gap
            _, newline, indent = gap[0].rpartition("\n")
            if newline:
                self._indent = indent
            elif gap[0]:
                self._indent = None
            self._at = gap.end()
            if self._at + _LOOKAHEAD < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def _skip_to(self, start: str) -> bool:
        while (found := self._text.find(start, self._at)) < 0:
            self._at = max(self._at, len(self._text) - len(start))
            if not self._read_more():
                return False
        self._at = found
        return True

    def _read_more(self) -> bool:
        """Twice as much as is held, so that a large value is scanned only a few times."""
        held, pieces, size = self._text[self._at :], [], 0
        for chunk in self._chunks:
            pieces.append(chunk.decode("latin-1"))
            size += len(chunk)
            if size > 2 * len(held):
                break
        if size:
            self._text, self._at = "".join([held, *pieces]), 0
        return size > 0
