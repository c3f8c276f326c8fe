"""The files, folders and standard input that a user names, as one series of calls."""

import os
import re
import shutil
import sys
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, nullcontext
from io import BufferedIOBase
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO, Self

from prefixwatch.collector.call import Call
from prefixwatch.collector.captures.entry import read_call
from prefixwatch.collector.captures.formats import read_entries
from prefixwatch.collector.captures.position import BadEntry, NotACapture, Position, Unreadable

STDIN = "<stdin>"

_CAPTURE_NAME = re.compile(r"\.(jsonl?|ndjson|har|ya?ml)(\.\d+)?(\.gz)?$", re.IGNORECASE)
_NUMBER = re.compile(r"(\d+)")
_PROGRESS_EVERY = 64


class CaptureFiles:
    """A context manager. What cannot be read goes to `problems`, and the rest is still read."""

    def __init__(self, names: Iterable[str]) -> None:
        self.problems: list[Unreadable] = []
        self.skipped = 0
        """Entries that are not calls to Claude."""
        self.other_files: list[str] = []
        """Files in a folder that hold something other than captures."""
        self._names = list(dict.fromkeys(names))
        self._copies: dict[str, BufferedIOBase] = {}
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def calls(
        self, progress: Callable[[int, int], None] = lambda done, total: None
    ) -> Iterator[tuple[Position, Call]]:
        """`progress` is told the bytes read so far, and the bytes in all."""
        files = {name: size for given in self._names for name, size in self._find(given)}
        done, total, named = 0, sum(files.values()), {STDIN, *self._names}
        for name, size in files.items():
            before, foreign, entries = len(self.problems), 0, 0
            try:
                with self._open(name) as file:
                    for entries, (number, data) in enumerate(read_entries(file, name), 1):
                        if entries % _PROGRESS_EVERY == 1:
                            progress(done + file.tell(), total)
                        try:
                            if isinstance(data, BadEntry):
                                raise data
                            call = read_call(data)
                        except BadEntry as error:
                            foreign += isinstance(error, NotACapture)
                            self.problems.append(Unreadable(Position(name, number), str(error)))
                            continue
                        if call:
                            yield Position(name, number), call
                        else:
                            self.skipped += 1
            except OSError as error:
                self._note(name, error)
            if foreign == entries > 0 and name not in named:
                del self.problems[before:]
                self.other_files.append(name)
            done += size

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
                            if call := read_call(data):
                                yield Position(name, number), call
                        if not lines:
                            break
            except (OSError, BadEntry):
                continue

    def _find(self, given: str) -> Iterator[tuple[str, int]]:
        """Each file that a name stands for, with its size."""
        for name in self._walk(given) if given != "-" and Path(given).is_dir() else [given]:
            try:
                if name == "-":
                    yield STDIN, self._copy(STDIN, sys.stdin.buffer)
                elif Path(name).is_file():
                    yield name, Path(name).stat().st_size
                else:
                    with Path(name).open("rb") as pipe:
                        yield name, self._copy(name, pipe)
            except OSError as error:
                self._note(name, error)

    def _walk(self, top: str) -> list[str]:
        """In the order of their names, with 9 before 10, which may be all that tells their age."""
        found = []
        for folder, folders, names in os.walk(top, onerror=lambda e: self._note(e.filename, e)):
            folders[:] = [name for name in folders if not name.startswith(".")]
            paths = [Path(folder, x) for x in names if x[0] != "." and _CAPTURE_NAME.search(x)]
            found += [str(path) for path in paths if path.is_file()]
        return sorted(found, key=lambda name: _NUMBER.sub(lambda n: n[0].zfill(30), name))

    def _copy(self, name: str, pipe: BinaryIO) -> int:
        """A pipe can be read once, so it goes to a private file that has no name."""
        copy = self._copies[name] = self._stack.enter_context(TemporaryFile())  # noqa: SIM115
        shutil.copyfileobj(pipe, copy, 2**20)
        return copy.tell()

    def _open(self, name: str) -> AbstractContextManager[BufferedIOBase]:
        return nullcontext(self._copies[name]) if name in self._copies else Path(name).open("rb")

    def _note(self, name: str, error: OSError) -> None:
        self.problems.append(Unreadable(Position(name, 0), error.strerror or str(error)))
