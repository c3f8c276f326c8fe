"""Loads captured exchanges into the pipeline, as the spans that the hook would have sent."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from prefixwatch.api.remote import Remote
from prefixwatch.collector.call import Call
from prefixwatch.collector.export.spans import encode_request, encode_span
from prefixwatch.core.errors import SetupError
from prefixwatch.core.exchange import Exchange
from prefixwatch.core.otlp import Unavailable
from prefixwatch.processors.analysis.lookup.links import imported_trace_id
from prefixwatch.sources.source import Source
from prefixwatch.sources.storage import Storage, naming_database_errors

BACKFILL = "backfill"
"""The tag of a request that is too old to page anyone."""

LIVE_SECONDS = 3600
_BATCH_BYTES = 4_000_000
_BUSY, _BUSY_SECONDS = (429, 503), 60


def load(exchanges: Iterable[Exchange], source: Source, service: str, version: str) -> str:
    """Into the place that other commands would read. Returns that place's name."""
    requests = _requests(exchanges, service, version)
    if remote := source.remote():
        for request in requests:
            _send(request, remote)
        return remote.url
    _store(requests, source.storage)
    return source.storage.name


def _store(requests: Iterable[bytes], storage: Storage) -> None:
    from prefixwatch.processors.pipeline.processor import (
        Pipeline,  # sending needs only the plain install
    )

    with (
        storage.open_for_processing() as database,
        naming_database_errors(),
        Pipeline(database) as pipeline,
    ):
        for request in requests:
            try:
                refused = pipeline.store([request])
            except Unavailable as error:
                raise SetupError(f"The import stopped: {error}. Run it again.") from error
            if refused:
                raise SetupError(f"The import stopped at spans that were refused: {refused[0]}")
            pipeline.settle()


def _send(request: bytes, remote: Remote) -> None:
    headers = remote.headers | {"Content-Type": b"application/x-protobuf"}
    for _ in range(_BUSY_SECONDS):
        status, _answer = remote.send("POST", "/v1/traces", headers, request)
        if status not in _BUSY:
            break
        time.sleep(1)
    if status != 200:
        raise SetupError(f"The import stopped: {remote.url} answered {status}.")


def _requests(exchanges: Iterable[Exchange], service: str, version: str) -> Iterator[bytes]:
    """OTLP requests. Stand-ins and older turns go first, so that few links have to wait."""
    live_since = time.time_ns() - LIVE_SECONDS * 10**9
    spans: dict[tuple[str, str], list[bytes]] = defaultdict(list)
    size = 0
    for exchange in sorted(exchanges, key=lambda x: (x.operation != "stand_in", x.time_ns)):
        tags = (*exchange.tags, BACKFILL) if 0 < exchange.time_ns < live_since else exchange.tags
        span = encode_span(
            Call(), replace(exchange, tags=tags, trace_id=imported_trace_id(exchange.key))
        )
        spans[exchange.service or service, exchange.version or version].append(span)
        size += len(span)
        if size > _BATCH_BYTES:
            yield _encode(spans)
            spans, size = defaultdict(list), 0
    if spans:
        yield _encode(spans)


def _encode(spans: dict[tuple[str, str], list[bytes]]) -> bytes:
    return encode_request(
        [
            ({"service.name": service, "service.version": version}, members)
            for (service, version), members in spans.items()
        ]
    )
