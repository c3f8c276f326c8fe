"""Reads one file's entries, or a share of all files' entries in each of several processes."""

import gc
import os
from collections.abc import Callable, Iterator, Mapping
from io import BufferedIOBase
from itertools import chain
from operator import itemgetter
from pathlib import Path

from msgspec.structs import replace

from prefixwatch.collector.builder import Builder
from prefixwatch.collector.call import Call
from prefixwatch.collector.captures.built import Built, build_singles
from prefixwatch.collector.captures.formats import read_entries
from prefixwatch.collector.captures.layouts.known import read_call
from prefixwatch.collector.captures.position import BadEntry, NoVerdict

BYTES_A_PROCESS = 16 * 2**20
"""With less to read, a process costs more to start than it saves."""
MOST_PROCESSES = 8
SHARED_FILE_BYTES = 2**20
"""A smaller file goes to one process whole."""

_RUN = 64  # Neighbouring entries often repeat each other, so they go to the same process.

Numbered = tuple[int, Built | Call | BadEntry | None]
"""An entry's number, with its call, why it cannot be read, or None if it is not Claude's."""


def calls_in(
    file: BufferedIOBase, name: str, share: int = 0, shares: int = 1
) -> Iterator[tuple[int, Call | BadEntry | None]]:
    try:
        for number, data in read_entries(file, name):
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


def processes_for(size: int) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, MOST_PROCESSES, size // BYTES_A_PROCESS)


def build_at_once(
    sizes: Mapping[str, int], key: bytes | str, shares: int, progress: Callable[[int], None]
) -> dict[str, list[Numbered]]:
    """The entries of each file, in order. This process takes one share, and reports on it."""
    # These are slow to import, and most audits are too small to need them.
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    # Nearly all that a worker makes lives until it ends, so the collector would only rescan it.
    with ProcessPoolExecutor(shares - 1, get_context("spawn"), gc.disable) as pool:
        others = [pool.submit(_build_share, sizes, key, n, shares) for n in range(1, shares)]
        parts = [_build_share(sizes, key, 0, shares, progress), *(x.result() for x in others)]
    return {
        name: sorted(chain.from_iterable(part.get(name, ()) for part in parts), key=itemgetter(0))
        for name in sizes
    }


def _build_share(
    sizes: Mapping[str, int],
    key: bytes | str,
    share: int,
    shares: int,
    progress: Callable[[int], None] = lambda done: None,
) -> dict[str, list[Numbered]]:
    builder, done = Builder(key), 0
    found: dict[str, list[Numbered]] = {}
    for index, (name, size) in enumerate(sizes.items()):
        part = (share, shares) if size > SHARED_FILE_BYTES else (0, 1)
        if size > SHARED_FILE_BYTES or index % shares == share:
            entries = found[name] = []
            try:
                with Path(name).open("rb") as file:
                    for number, item in build_singles(calls_in(file, name, *part), builder):
                        entries.append((number, _portable(item) if type(item) is Call else item))
                        if len(entries) % _RUN == 1:
                            progress(done + file.tell())
            except OSError as error:
                entries.append((0, BadEntry(error.strerror or str(error))))
        done += size
    return found


def _portable(call: Call) -> Call:
    """A body may be a view of the file's buffer, which cannot go to another process."""
    return replace(
        call, request_body=bytes(call.request_body), response_body=bytes(call.response_body)
    )
