"""Cuts files into pieces that different processes can read, and reads the calls in a piece."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from io import BufferedIOBase
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from prefixwatch.collector.call import Call
from prefixwatch.collector.captures.formats import is_json_lines, lines_between, read_entries
from prefixwatch.collector.captures.layouts.known import read_call
from prefixwatch.collector.captures.position import BadEntry, NoVerdict

PIECE_BYTES = 8 * 2**20

_RUN = 64  # Neighbouring entries often repeat each other, so they go to the same process.


class Piece(NamedTuple):
    """A whole file, unless it says otherwise."""

    name: str
    size: int = 0
    """The bytes that it stands for."""
    start: int | None = None
    """Where its lines begin, in plain JSON Lines. They are numbered from there."""
    share: int = 0
    shares: int = 1
    """Any other format can only be read from its start, so each share skips the others' entries."""


def calls_in(file: BufferedIOBase, piece: Piece) -> Iterator[tuple[int, Call | BadEntry | None]]:
    """Each entry's number, with its call, why it cannot be read, or None if it is not Claude's."""
    name, size, start, share, shares = piece
    entries = read_entries(file, name) if start is None else lines_between(file, start, size)
    try:
        for number, data in entries:
            if number // _RUN % shares != share:
                continue
            try:
                yield number, data if isinstance(data, BadEntry) else read_call(data, name)
            except BadEntry as error:
                # A traceback would keep the entry's bytes alive for as long as the error.
                yield number, type(error)(str(error))
    except NoVerdict as error:
        if share == 0:
            yield 0, error


def tasks(sizes: Mapping[str, int], processes: int) -> list[list[Piece]]:
    """Pieces of all the files, in order. Small files go together, to make a task worth sending."""
    found: list[list[Piece]] = []
    room, fair_share = 0, sum(sizes.values()) // processes
    for name, size in sizes.items():
        shares = processes if size > max(fair_share // 2, PIECE_BYTES) else 1
        for piece in _pieces(name, size, shares):
            if piece.size >= room or piece.share:
                found.append([])
                room = PIECE_BYTES
            found[-1].append(piece)
            room -= piece.size
    return found


def _pieces(name: str, size: int, shares: int) -> list[Piece]:
    if size > PIECE_BYTES:
        # Whoever reads the file will report what is wrong with it.
        with suppress(OSError, NoVerdict), Path(name).open("rb") as file:
            if is_json_lines(file, name):
                cuts = pairwise([*_starts(file, size), size])
                return [Piece(name, end - start, start) for start, end in cuts]
    return [Piece(name, size // shares, None, share, shares) for share in range(shares)]


def _starts(file: BufferedIOBase, size: int) -> Iterator[int]:
    """No piece but the last ends with a blank line, so its last entry's number counts its lines."""
    start = 0
    while start < size:
        yield start
        file.seek(start + PIECE_BYTES)
        while (text := file.readline(2**16)) and (text.isspace() or not text.endswith(b"\n")):
            pass
        start = file.tell()
