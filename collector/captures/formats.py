"""Cuts a file into its entries, whichever way it was saved."""

import codecs
import gzip
import json
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from io import BufferedIOBase
from itertools import chain

from prefixwatch.collector.captures.bodies import GZIP_MAGIC
from prefixwatch.collector.captures.json_stream import CONTAINER, json_entries
from prefixwatch.collector.captures.layouts.refused import refuse_file
from prefixwatch.collector.captures.position import MAX_ENTRY_BYTES, TOO_LARGE, BadEntry, Record

_CHUNK_BYTES = 2**20
_HEAD_BYTES = 2**16
_NOT_BLANK = re.compile(rb"\S")
# Unless it is only a bad first line, with objects on the lines after it.
_ARRAY = re.compile(rb"\s*\[(?!(?:[^\n]*[^\s,}])[ \r]*\n\{)\s*[{\]]")
# The first line leaves its object open, and the next one does not begin another.
_LAID_OUT = re.compile(rb"\s*\{(?:[^\r\n]*[{\[,])?[ \t]*[\r\n]\s*[^{\s]")
_CASSETTE = re.compile(rb"^(?:(?:http_)?interactions|requests|when):", re.MULTILINE)
_YAML_NAME = re.compile(r"\.ya?ml(\.gz)?$", re.IGNORECASE)
# A prompt for Claude, or a request to it whose body may be encoded. Each takes two signs.
_SIGNS = [
    (re.compile(rb"claude|anthropic_version", re.IGNORECASE), re.compile(rb"role\W{1,9}user")),
    (re.compile(rb"/v1/messages|anthropic\.claude"), re.compile(rb"\bPOST\b|ModelInvocationLog")),
]


def holds_claude_traffic(file: BufferedIOBase) -> bool:
    """A guess from the words in it, for a file whose layout is not known."""
    chunks = _as_utf8(_chunks(file, []))
    return any(one.search(x) and other.search(x) for x in chunks for one, other in _SIGNS)


def read_entries(file: BufferedIOBase, name: str) -> Iterator[Record]:
    """`file` must be seekable. A failure to read it comes last. Raises NoVerdict."""
    failures: list[Exception] = []
    chunks = _as_utf8(_chunks(file, failures))
    first = next(chunks, b"")
    yield from _reader(first, name)(chain([first], chunks))
    for failure in failures:
        yield 0, BadEntry(f"it cannot be read to its end: {failure}")


def is_json_lines(file: BufferedIOBase, name: str) -> bool:
    """Whether its bytes are its lines, so that `lines_between` can read it. Raises NoVerdict."""
    first = file.read(_CHUNK_BYTES)
    is_plain = not first.startswith(GZIP_MAGIC) and json.detect_encoding(first) == "utf-8"
    return is_plain and _reader(first, name) is _lines


def lines_between(file: BufferedIOBase, start: int, size: int) -> Iterator[Record]:
    file.seek(start)
    return _lines(file.read(min(left, _CHUNK_BYTES)) for left in range(size, 0, -_CHUNK_BYTES))


def _reader(first: bytes, name: str) -> Callable[[Iterator[bytes]], Iterable[Record]]:
    """For a file that begins with this chunk."""
    head = first[:_HEAD_BYTES]
    refuse_file(head)
    if any(start.match(head) for start in (_ARRAY, CONTAINER, _LAID_OUT)):
        return json_entries
    if _CASSETTE.search(head) or _YAML_NAME.search(name):
        from prefixwatch.collector.captures.cassettes import yaml_entries  # slow to import

        return yaml_entries
    if b"\0\0" in head[:32]:
        binary = BadEntry("it is a binary file. Only gzip is unpacked: pipe in anything else")
        return lambda _: [(0, binary)]
    return partial(_lines, newline=b"\r") if b"\n" not in first and b"\r{" in first else _lines


def _chunks(file: BufferedIOBase, failures: list[Exception]) -> Iterator[bytes]:
    try:
        file.seek(0)
        packed = file.read(2) == GZIP_MAGIC
        file.seek(0)
        # `read1`, because `read` would lose what it had unpacked of a file that is cut off.
        read = gzip.GzipFile(fileobj=file, mode="rb").read1 if packed else file.read
        yield from iter(partial(read, _CHUNK_BYTES), b"")
    except (OSError, EOFError, zlib.error) as error:
        failures.append(error)


def _as_utf8(chunks: Iterator[bytes]) -> Iterator[bytes]:
    first = next(chunks, b"")
    encoding, chunks = json.detect_encoding(first), chain([first], chunks)
    if encoding == "utf-8":
        return chunks
    return map(str.encode, codecs.iterdecode(chunks, encoding, "replace"))


def _lines(chunks: Iterable[bytes], newline: bytes = b"\n") -> Iterator[Record]:
    """Most lines are views of their chunk, so their bytes are never copied."""
    number = size = 0
    pieces: list[memoryview] = []
    for chunk in chain(chunks, [newline]):
        view, start = memoryview(chunk), 0
        while (end := chunk.find(newline, start)) >= 0:
            number += 1
            line = b"".join([*pieces, view[start:end]]) if pieces else view[start:end]
            if size > MAX_ENTRY_BYTES:
                yield number, BadEntry(TOO_LARGE)
            elif _NOT_BLANK.search(line):
                yield number, line
            pieces, size, start = [], 0, end + 1
        size += len(chunk) - start
        pieces.append(view[start:])
        if size > MAX_ENTRY_BYTES:
            pieces.clear()
