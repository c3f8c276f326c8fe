"""Keeps the text of each call that edits history, and of the call that it contradicts.

Nobody knows in advance which reply will be contradicted, so recent calls wait in memory. Only a
pair that shows an edit reaches the disk, as a capture file of two lines.
"""

import os
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from prefixwatch.collector.builder import Builder
from prefixwatch.collector.call import Call
from prefixwatch.collector.captures.writer import CaptureWriter
from prefixwatch.collector.fingerprint.memo import Memo
from prefixwatch.collector.wire.routes import find_route
from prefixwatch.core.exchange import Exchange
from prefixwatch.core.findings import PREFIX_MISMATCH
from prefixwatch.core.fingerprints.records import Kind, bound_content, decode, head_content, link_id

MEMORY_BYTES = 64_000_000
MAX_FILES = 200
MAX_BYTES = 100_000_000
MAX_SECONDS = 7 * 24 * 3600

KEY = "kept"
"""These fingerprints never leave the process, so their key need not be secret."""

_FILES = "[0-9a-f]" * 16 + ".jsonl"
_REMEMBERED_FAILURES = 10_000
_PRUNE_SECONDS = 3600


class _Produced(NamedTuple):
    call: Call
    exchange: Exchange


def kept_file(folder: Path, request_id: str) -> Path:
    return folder / f"{link_id(request_id):016x}.jsonl"


class TextKeeper:
    """An observer of calls. Processes may share a folder. It blocks as long as the disk does."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self._folder = Path(folder).expanduser().absolute()
        self._builder = Builder(KEY)
        self._produced = Memo(MEMORY_BYTES)
        self._failed = Memo(2 * _REMEMBERED_FAILURES)
        self._next_prune = 0.0

    def __call__(self, call: Call) -> None:
        # A builder remembers a batch for the whole process, and must not do so under this key.
        route = find_route(call.method, call.url, call.provider)
        if route is None or not route.is_single:
            return
        [exchange] = self._builder.build(call)
        if producer := self._contradicted(exchange):
            write = CaptureWriter(kept_file(self._folder, exchange.request_id or call.span_id))
            write(producer.call)
            write(call)
            self._next_prune = 0.0
        if exchange.reply_links:
            size = len(call.request_body) + len(call.response_body) + exchange.length
            entry = _Produced(call, exchange)
            self._produced.put_all(dict.fromkeys(exchange.reply_links, entry), size)
        if time.monotonic() >= self._next_prune:
            self._next_prune = time.monotonic() + _PRUNE_SECONDS
            self._prune()

    def _contradicted(self, exchange: Exchange) -> _Produced | None:
        """Later turns that only carry the same stale block show nothing new, and give None."""
        newest: _Produced | None = self._produced.get(exchange.last_thinking_link)
        named = exchange.failing_link if _api_found_an_edit(exchange) else 0
        is_news = named and not self._failed.get(named)
        if named:
            self._failed.put(named, True, 1)
        if newest and _edits(exchange, newest.exchange):
            return newest
        return (self._produced.get(named) or newest) if is_news else None

    def _prune(self) -> None:
        files = []
        with suppress(OSError):
            for path in self._folder.glob(_FILES):
                # Another process may be pruning too.
                with suppress(OSError):
                    status = path.stat()
                    files.append((status.st_mtime, status.st_size, path))
        total, oldest = 0, time.time() - MAX_SECONDS
        for count, (written, size, path) in enumerate(sorted(files, reverse=True)):
            total += size
            if count >= MAX_FILES or total > MAX_BYTES or written < oldest:
                with suppress(OSError):
                    path.unlink()


def _api_found_an_edit(exchange: Exchange) -> bool:
    refused = exchange.error_kind in ("binding", "thinking_modified")
    return refused or PREFIX_MISMATCH in exchange.transformation_reasons


def _edits(request: Exchange, producer: Exchange) -> bool:
    if request.prefix_digest == producer.full_digest or producer.continues_thread:
        return False
    heads = [head_content(decode(x.tools), decode(x.system)) for x in (request, producer)]
    if heads[0] != heads[1]:
        return True
    messages = decode(request.messages)
    if any(block.kind == Kind.COMPACTION for block in messages):
        return False  # the server's summary may stand for what is missing
    produced = bound_content([*decode(producer.messages), *decode(producer.reply)])
    return not bound_content(messages).startswith(produced)
