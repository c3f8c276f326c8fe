"""Keeps OTLP requests safe on disk until they have been inserted.

An insert writes and syncs about forty files, however few spans it has. An append to the journal
syncs one. The journal is a folder of files, each a series of records: the length and the CRC-32 of
a request, and then the request.
"""

import os
import struct
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple
from zlib import crc32

_HEADER = struct.Struct("<II")


class Journal:
    """One thread at a time may use it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._file: BinaryIO | None = None

    def append(self, requests: Sequence[bytes]) -> None:
        """Durable once it returns. Raises OSError."""
        records = [
            part for body in requests for part in (_HEADER.pack(len(body), crc32(body)), body)
        ]
        try:
            file = self._file = self._file or self._create()
            file.write(b"".join(records))
            file.flush()
            os.fsync(file.fileno())
        except OSError:
            self._close()  # Nothing may follow a record that is half written.
            raise

    def seal(self) -> list[Path]:
        """Every file so far, oldest first. Later appends go to a new one."""
        self._close()
        return sorted(self._folder.glob("*.otlp"))

    def _create(self) -> BinaryIO:
        if not self._folder.is_dir():
            self._folder.mkdir()
            sync_folder(self._folder.parent)
        path = self._folder / f"{time.time_ns():020}.otlp"
        path.touch(exist_ok=False)
        sync_folder(self._folder)
        return path.open("ab")

    def _close(self) -> None:
        file, self._file = self._file, None
        if file:
            with suppress(OSError):
                file.close()


class Records(NamedTuple):
    requests: list[bytes]
    unreadable: int
    """Records that are damaged, or that were cut short before they could be acknowledged."""


def read_records(path: Path) -> Records:
    """A damaged record costs only itself, since the search goes on for the next whole one."""
    data, requests = memoryview(path.read_bytes()), []
    position = unreadable = 0
    searching = False
    while position + _HEADER.size < len(data):
        size, checksum = _HEADER.unpack_from(data, position)
        start = position + _HEADER.size
        if 0 < size <= len(data) - start and crc32(body := data[start : start + size]) == checksum:
            requests.append(bytes(body))
            position, searching = start + size, False
        else:
            unreadable += not searching
            position, searching = position + 1, True
    return Records(requests, unreadable)


def sync_folder(folder: Path) -> None:
    """Syncing a file does not make its name durable."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
