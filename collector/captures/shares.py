"""Shares the building of a large input among processes, and gives their results in order."""

import gc
import os
import signal
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, MutableSequence
from contextlib import closing
from itertools import chain, groupby
from operator import itemgetter
from pathlib import Path
from threading import Thread
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from prefixwatch.collector.builder import Builder
from prefixwatch.collector.call import Call
from prefixwatch.collector.captures.built import Built, build_singles
from prefixwatch.collector.captures.pieces import Piece, calls_in, tasks
from prefixwatch.collector.captures.position import BadEntry
from prefixwatch.core.errors import SetupError

BYTES_A_PROCESS = 16 * 2**20
"""With less to read, a process costs more to start than it saves."""
MOST_PROCESSES = 8

_PROGRESS_SECONDS = 0.2

Numbered = tuple[int, Built | Call | BadEntry | None]
"""An entry's number, with its call, why it cannot be read, or None if it is not Claude's."""


class _Result(NamedTuple):
    piece: Piece
    built: bytes
    """In MessagePack, which is read fifteen times as fast as a pickle of the same."""
    others: list[Numbered]


_decode_built = msgspec.msgpack.Decoder(list[tuple[int, Built]]).decode
_number = itemgetter(0)

_bytes_read: MutableSequence[int]
"""In a worker: for each task, in memory that the parent shares."""


def processes_for(size: int) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, MOST_PROCESSES, size // BYTES_A_PROCESS)


def build_at_once(
    sizes: Mapping[str, int], key: bytes | str, processes: int, progress: Callable[[int], None]
) -> Generator[Iterable[Numbered]]:
    """The entries of each file. The workers go on while the caller uses what they have built."""
    with closing(_results(tasks(sizes, processes), key, processes, progress)) as results:
        for _, of_one_file in groupby(results, lambda result: result.piece.name):
            yield _in_order(of_one_file)


def _results(
    work: list[list[Piece]], key: bytes | str, processes: int, progress: Callable[[int], None]
) -> Generator[_Result]:
    # These are slow to import, and most audits are too small to need them.
    from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, wait
    from multiprocessing import RawArray

    bytes_read = RawArray("q", len(work))
    pool = ProcessPoolExecutor(processes, initializer=_start_worker, initargs=(bytes_read,))
    try:
        futures = [pool.submit(_build_task, *task, key) for task in enumerate(work)][::-1]
        while futures:
            is_done = wait(futures[-1:], _PROGRESS_SECONDS).done
            progress(sum(bytes_read))
            if is_done:
                yield from futures.pop().result()
    except BrokenExecutor:
        raise SetupError(
            "A process that was reading the captures was killed, perhaps for lack of memory."
        ) from None
    finally:
        pool.shutdown(cancel_futures=True)


def _in_order(results: Iterable[_Result]) -> Iterator[Numbered]:
    entries: list[Numbered] = []
    lines_before = 0
    for piece, built, others in results:
        entries += chain(_decode_built(built), others)
        if piece.share == piece.shares - 1:
            entries.sort(key=_number)
            for number, item in entries:
                yield number and lines_before + number, item
            lines_before += entries[-1][0] if entries else 0
            entries = []


def _start_worker(bytes_read: Any) -> None:
    global _bytes_read
    _bytes_read = bytes_read
    gc.disable()  # Building makes no cycles, so the collector would only rescan the memo.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C then ends it with no traceback.
    Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """If the parent is killed, a pool's workers wait for their next task for ever."""
    from multiprocessing import parent_process

    if parent := parent_process():
        parent.join()
        os._exit(1)


def _build_task(task: int, pieces: list[Piece], key: bytes | str) -> list[_Result]:
    builder, results = Builder(key), []
    for piece in pieces:
        built: list[Numbered] = []
        others: list[Numbered] = []
        before = _bytes_read[task]
        try:
            with Path(piece.name).open("rb") as file:
                for number, item in build_singles(calls_in(file, piece), builder):
                    if type(item) is Built:
                        built.append((number, item))
                    else:
                        others.append((number, _portable(item) if type(item) is Call else item))
                    if piece.start is None:
                        _bytes_read[task] = before + file.tell() // piece.shares
        except OSError as error:
            others.append((0, BadEntry(error.strerror or str(error))))
        _bytes_read[task] = before + piece.size
        results.append(_Result(piece, msgspec.msgpack.encode(built), others))
    return results


def _portable(call: Call) -> Call:
    """A body may be a view of the file's buffer, which cannot go to another process."""
    return replace(
        call, request_body=bytes(call.request_body), response_body=bytes(call.response_body)
    )
