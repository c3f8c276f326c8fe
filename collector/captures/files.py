"""The files, folders and standard input that a user names, as one series of calls."""

import os
import shutil
import sys
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext
from io import BufferedIOBase
from itertools import repeat
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO, Self

from prefixwatch.collector.call import Call
from prefixwatch.collector.captures.built import Built
from prefixwatch.collector.captures.folders import files_in, is_archive, may_hold_captures
from prefixwatch.collector.captures.formats import holds_claude_traffic, read_entries
from prefixwatch.collector.captures.layouts.known import read_call
from prefixwatch.collector.captures.pieces import Piece, calls_in
from prefixwatch.collector.captures.position import (
    BadEntry,
    NotACapture,
    NoVerdict,
    Position,
    Unreadable,
)
from prefixwatch.collector.captures.shares import Numbered, build_at_once, processes_for

STDIN = "<stdin>"

_PACKED = "it is an archive, and only gzip is unpacked. Unpack it, or name the other files"
_ROTATED = "it was rotated or cut while it was being read. Run again, with its older copies"
_PROGRESS_EVERY = 64


class CaptureFiles:
    """A context manager. What cannot be read goes to `problems`, and the rest is still read."""

    def __init__(self, names: Iterable[str]) -> None:
        self.problems: list[Unreadable] = []
        self.skipped = 0
        """Entries that are not calls to Claude."""
        self.other_files: list[str] = []
        """Files in a folder that hold something other than captures."""
        self._no_verdict: dict[str, list[str]] = defaultdict(list)
        self._names = dict.fromkeys(names)
        self._copies: dict[str, BufferedIOBase] = {}
        self._listed: dict[str, os.stat_result] = {}
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def calls(
        self,
        progress: Callable[[int, int], None] = lambda done, total: None,
        key: bytes | str | None = None,
    ) -> Iterator[tuple[Position, Call | Built]]:
        """`progress` is told the bytes read so far, and the bytes in all.

        Given the key of the fingerprints, it builds a large input on several cores.
        """
        sizes = {name: size for given in self._names for name, size in self._find(given)}
        done, total = 0, sum(sizes.values())
        each_built: Iterable[Iterable[Numbered] | None] = repeat(None, len(sizes))
        if key is not None and not self._copies and (processes := processes_for(total)) > 1:
            building = build_at_once(sizes, key, processes, lambda done: progress(done, total))
            each_built = self._stack.enter_context(closing(building))
        for (name, size), built in zip(sizes.items(), each_built, strict=True):
            try:
                with self._open(name) as file:
                    entries = built or calls_in(file, Piece(name))
                    for count, found in enumerate(self._sort_out(entries, file, name)):
                        if not built and count % _PROGRESS_EVERY == 0:
                            progress(done + file.tell(), total)
                        yield found
                    # Other processes open it by its name, once for each piece.
                    self._require_same(name, name if built else file.fileno())
            except OSError as error:
                self._note(name, error)
            done += size
        for message, (first, *others) in self._no_verdict.items():
            also = f". Other files like it: {len(others):,}" if others else ""
            self.problems.append(Unreadable(Position(first, 0), message + also))

    def _sort_out(
        self, entries: Iterable[Numbered], file: BufferedIOBase, name: str
    ) -> Iterator[tuple[Position, Call | Built]]:
        """Gives the calls, and records the rest."""
        named = name == STDIN or name in self._names
        errors: list[tuple[int, BadEntry]] = []
        understood = False
        for number, call in entries:
            if isinstance(call, BadEntry):
                errors.append((number, call))
                continue
            understood = True
            if call:
                yield Position(name, number), call
            else:
                self.skipped += 1
        refusals = {str(error) for _, error in errors if isinstance(error, NoVerdict)}
        for message in sorted(refusals):
            self._no_verdict[message].append(name)
        errors = [(number, error) for number, error in errors if not isinstance(error, NoVerdict)]
        if errors and not understood and all(isinstance(e, NotACapture) for _, e in errors):
            if not (named or refusals or holds_claude_traffic(file)):
                self.other_files.append(name)
                return
            errors = [] if refusals else errors
        self.problems += [Unreadable(Position(name, at), str(error)) for at, error in errors]

    def reread(self, sources: Collection[Position]) -> Iterator[tuple[Position, Call]]:
        """Leaves out any that has gone since `calls` gave it."""
        wanted = defaultdict(set)
        for name, line in sources:
            wanted[name].add(line)
        for name, lines in wanted.items():
            try:
                with self._open(name) as file:
                    for number, data in read_entries(file, name):
                        if number in lines and not isinstance(data, BadEntry):
                            lines.remove(number)
                            if call := read_call(data, name):
                                yield Position(name, number), call
                        if not lines:
                            break
            except (OSError, BadEntry):
                continue

    def _find(self, given: str) -> Iterator[tuple[str, int]]:
        """Each file that a name stands for, with its size."""
        names = [given]
        if given != "-" and Path(given).is_dir():
            names = files_in(given, lambda error: self._note(error.filename, error))
        for name in names:
            try:
                if name == "-":
                    yield STDIN, self._copy(STDIN, sys.stdin.buffer)
                elif is_archive(name):
                    self._no_verdict[_PACKED].append(name)
                elif name != given and not may_hold_captures(name):
                    self.other_files.append(name)
                elif Path(name).is_file():
                    listed = self._listed[name] = Path(name).stat()
                    yield name, listed.st_size
                else:
                    with Path(name).open("rb") as pipe:
                        yield name, self._copy(name, pipe)
            except OSError as error:
                self._note(name, error)

    def _copy(self, name: str, pipe: BinaryIO) -> int:
        """A pipe can be read once, so it goes to a private file that has no name."""
        copy = self._copies[name] = self._stack.enter_context(TemporaryFile())  # noqa: SIM115
        shutil.copyfileobj(pipe, copy, 2**20)
        return copy.tell()

    def _open(self, name: str) -> AbstractContextManager[BufferedIOBase]:
        return nullcontext(self._copies[name]) if name in self._copies else Path(name).open("rb")

    def _require_same(self, name: str, read: str | int) -> None:
        """Raises OSError unless what was read is the file that was listed, or that file grown."""
        if listed := self._listed.get(name):
            now = os.stat(read)  # noqa: PTH116
            # Some network file systems give an unchanged file a new inode.
            replaced = now.st_ino != listed.st_ino and now.st_mtime_ns != listed.st_mtime_ns
            if replaced or now.st_size < listed.st_size:
                raise OSError(_ROTATED)

    def _note(self, name: str, error: OSError) -> None:
        self.problems.append(Unreadable(Position(name, 0), error.strerror or str(error)))
