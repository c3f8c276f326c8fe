"""Loads captured exchanges into the pipeline, as the spans that the hook would have sent."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator

import urllib3
from msgspec.structs import replace

from prefixwatch.collector.call import Call
from prefixwatch.collector.export.spans import encode_request, encode_span
from prefixwatch.core.errors import SetupError
from prefixwatch.core.exchange import Exchange
from prefixwatch.core.otlp import Unavailable
from prefixwatch.processors.pipeline import Pipeline
from prefixwatch.processors.store.database import FolderInUse
from prefixwatch.source import LOCAL_SERVER, Source
from prefixwatch.storage import Storage, naming_database_errors

BACKFILL = "backfill"
"""The tag of a request that is too old to page anyone."""

LIVE_SECONDS = 3600
_BATCH_BYTES = 4_000_000
# A busy server answers 503, and storing a span twice does no harm.
_RETRY = urllib3.Retry(
    60, connect=0, read=2, status_forcelist=[429, 503], allowed_methods=None, raise_on_status=False
)


def load(exchanges: Iterable[Exchange], source: Source, service: str, version: str) -> str:
    """Into the place that other commands would read. Returns that place's name."""
    requests, storage = _requests(exchanges, service, version), source.storage
    named = storage.clickhouse or storage.data or (storage.folder / "clickhouse").is_dir()
    if source.server or not named:
        return _send(requests, source.server or LOCAL_SERVER, source.token)
    try:
        return _store(requests, storage)
    except FolderInUse:
        if not storage.address_file.exists():
            raise
        return _send(requests, storage.address_file.read_text(), source.token)


def _store(requests: Iterable[bytes], storage: Storage) -> str:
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
    return "ClickHouse" if storage.clickhouse else str(storage.folder)


def _send(requests: Iterable[bytes], server: str, token: str | None) -> str:
    headers = {"Content-Type": "application/x-protobuf"}
    headers |= {"Authorization": f"Bearer {token}"} if token else {}
    url = f"{server.rstrip('/').removesuffix('/v1/traces')}/v1/traces"
    for request in requests:
        try:
            status = urllib3.request(
                "POST",
                url,
                body=request,
                headers=headers,
                retries=_RETRY,
                redirect=False,
                timeout=60,
            ).status
        except urllib3.exceptions.HTTPError as error:
            raise SetupError(
                f"No `prefixwatch serve` answers at {server}. Start one, or name the place to "
                "write with --server, --data or --clickhouse."
            ) from error
        if status in (401, 403):
            raise SetupError(f"Set PREFIXWATCH_TOKEN to the token of the server at {server}.")
        if status != 200:
            raise SetupError(f"The import stopped: {server} answered {status}.")
    return server


def _requests(exchanges: Iterable[Exchange], service: str, version: str) -> Iterator[bytes]:
    """OTLP requests. Stand-ins and older turns go first, so that few links have to wait."""
    live_since = time.time_ns() - LIVE_SECONDS * 10**9
    spans: dict[tuple[str, str], list[bytes]] = defaultdict(list)
    size = 0
    for exchange in sorted(exchanges, key=lambda x: (x.operation != "stand_in", x.time_ns)):
        tags = (*exchange.tags, BACKFILL) if 0 < exchange.time_ns < live_since else exchange.tags
        span = encode_span(Call(), replace(exchange, tags=tags, trace_id=f"{exchange.key:032x}"))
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
