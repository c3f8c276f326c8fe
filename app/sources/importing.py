"""Loads captured exchanges into the pipeline, as the spans that the hook would have sent."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING

from msgspec.structs import replace

from prefixwatch.collector.export.spans import otlp_requests
from prefixwatch.core.errors import SetupError
from prefixwatch.core.exchange import Exchange, order
from prefixwatch.core.otlp import Unavailable
from prefixwatch.processors.analysis.lookup.links import imported_trace_id
from prefixwatch.sources.remote import Remote
from prefixwatch.sources.source import Source
from prefixwatch.sources.storage import Storage

if TYPE_CHECKING:
    from prefixwatch.processors.store.database import Database

BACKFILL = "backfill"
"""The tag of a request that is too old to page anyone."""

LIVE_SECONDS = 3600
_INSERT_BYTES = 16_000_000
_BUSY, _BUSY_SECONDS = (429, 503), 60


def load(exchanges: Iterable[Exchange], source: Source, defaults: Mapping[str, str]) -> str:
    """Into the source that other commands would read. Returns its name.

    `defaults` has the service, version and environment of the captures that name none.
    """
    labelled = _labelled(exchanges, defaults)
    if remote := source.remote():
        for request in otlp_requests(labelled):
            _send(request, remote)
        return remote.url
    _store(otlp_requests(labelled, _INSERT_BYTES), source.storage)
    return source.storage.name


def _store(requests: Iterable[bytes], storage: Storage) -> None:
    # These are imported here, since sending to a server needs only the plain install.
    from prefixwatch.processors.pipeline.processor import Pipeline
    from prefixwatch.processors.store.tables import DEFAULT_RETENTION_DAYS

    with storage.open_as_it_is(DEFAULT_RETENTION_DAYS) as database, Pipeline(database) as pipeline:
        _give_first_prices(database)
        for request in requests:
            try:
                refused = pipeline.store([request])
            except Unavailable as error:
                raise SetupError(f"The import stopped: {error}. Run it again.") from error
            if refused:
                raise SetupError(f"The import stopped at spans that were refused: {refused[0]}")
            pipeline.settle(replay=False)


def _give_first_prices(database: "Database") -> None:
    """A database in which nothing is priced yet takes the importer's price file."""
    from prefixwatch.processors.pipeline.pricing import follow_prices, prices_in_force, put_in_force
    from prefixwatch.processors.prices.price_file import from_environment

    unpriced = not (prices_in_force(database) or database.tuples("SELECT 1 FROM rates LIMIT 1"))
    if unpriced and (prices := from_environment()):
        put_in_force(database, prices)
        follow_prices(database)


def _send(request: bytes, remote: Remote) -> None:
    headers = remote.sending_headers | {"Content-Type": b"application/x-protobuf"}
    for _ in range(_BUSY_SECONDS):
        status, _answer = remote.send("POST", "/v1/traces", headers, request)
        if status not in _BUSY:
            break
        time.sleep(1)
    if status != 200:
        raise SetupError(f"The import stopped: {remote.url} answered {status}.")


def _labelled(exchanges: Iterable[Exchange], defaults: Mapping[str, str]) -> Iterator[Exchange]:
    """Stand-ins and older turns go first, so that few links have to wait."""
    live_since = time.time_ns() - LIVE_SECONDS * 10**9
    lasting = _with_lasting_ids(list(exchanges))
    for exchange in sorted(lasting, key=lambda x: (x.operation != "stand_in", x.time_ns)):
        tags = (*exchange.tags, BACKFILL) if 0 < exchange.time_ns < live_since else exchange.tags
        resource = {name: getattr(exchange, name) or value for name, value in defaults.items()}
        yield replace(exchange, tags=tags, trace_id=imported_trace_id(exchange.key), **resource)


def _with_lasting_ids(exchanges: list[Exchange]) -> Iterator[Exchange]:
    """Gives each the span id that it gets in any other import, so that it is stored only once.

    A captured span's id is its position in the file, which changes as a log rotates. It also orders
    requests with equal times. That matters only among those that continue one reply, and among the
    sightings of one request, so their order is all that the new id keeps.
    """
    earlier: Counter[tuple[int, int]] = Counter()
    ids = {}
    for exchange in sorted(exchanges, key=order):
        if exchange.operation != "stand_in":
            rivals = exchange.time_ns, exchange.previous_link or exchange.key
            ids[exchange.span_id] = f"{earlier[rivals]:06x}{exchange.key % 2**40:010x}"
            earlier[rivals] += 1
            yield replace(exchange, span_id=ids[exchange.span_id])
    # A stand-in has the span id of the request that it was made from.
    yield from (replace(x, span_id=ids[x.span_id]) for x in exchanges if x.operation == "stand_in")
