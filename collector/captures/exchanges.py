"""Turns captured calls into exchanges: each request once, however it was saved."""

from collections.abc import Callable, Iterable
from sys import intern

from prefixwatch.collector.builder import Builder, is_batch_results
from prefixwatch.collector.call import Call
from prefixwatch.collector.captures.built import Built, build_singles
from prefixwatch.collector.captures.position import Position, Unreadable
from prefixwatch.collector.captures.stand_ins import lacks_response, stand_ins
from prefixwatch.core.exchange import Exchange
from prefixwatch.core.fingerprints.records import link_id

Calls = Iterable[tuple[Position, Call | Built]]
"""Any that is already built must have been built with the same key."""


class Captured:
    """An exchange's `span_id` is the position of its call, in hex."""

    def __init__(
        self, calls: Calls, key: bytes | str, added: Callable[[Exchange], None] = lambda _: None
    ) -> None:
        """`added` is told of each exchange, while other processes may still be building more."""
        self._added = added
        self.exchanges: list[Exchange] = []
        """With stand-ins for producers whose responses were not captured."""
        self.problems: list[Unreadable] = []
        self.skipped = 0
        """Calls that are not to the Messages API, though their path is like one of its own."""
        self._sources: list[Position] = []
        self._first: dict[int, Exchange] = {}
        self._message_ids: dict[int, bytes] = {}
        self._seen: set[tuple[int, int, bool]] = set()
        self._bodies: dict[tuple[str, str], dict[int | str, int]] = {}
        builder, batch_calls = Builder(key), []
        for source, item in build_singles(calls, builder):
            self._sources.append(source)
            span_id = f"{len(self._sources):016x}"
            if isinstance(item, Built):
                self._take(item, source, span_id)
            else:
                item.span_id = span_id
                batch_calls.append(item)
        # Results are joined to the requests that were submitted, so they come last.
        for call in sorted(batch_calls, key=is_batch_results):
            for exchange in builder.build(call):
                self._add(exchange)
        for exchange in stand_ins(self.exchanges):
            self._add(exchange)

    @property
    def claude_calls(self) -> int:
        return len(self._sources) - self.skipped

    @property
    def unanswered(self) -> int:
        """Requests with no response in any capture. The API's verdict on them is not known."""
        keys = {exchange.key for exchange in filter(lacks_response, self.exchanges)}
        answered = (x.key for x in self.exchanges if x.key in keys and not lacks_response(x))
        return len(keys.difference(answered)) if keys else 0

    def request(self, key: int) -> Exchange | None:
        return self._first.get(key)

    def source(self, exchange: Exchange) -> Position:
        return self._sources[int(exchange.span_id, 16) - 1]

    def _take(self, built: Built, source: Position, span_id: str) -> None:
        if built.problem:
            self.problems.append(Unreadable(source, built.problem))
        if not (exchange := built.exchange):
            self.skipped += not built.problem
            return
        exchange.span_id = span_id
        if not built.named or self._id_is_reused(exchange, built.message_id):
            # Fingerprints leave out a few things, such as an image's URL. But one file has one
            # spelling, so bodies that differ within it are different requests. Where ids were
            # scrubbed, even equal entries of a file were each paid for.
            bodies = self._bodies.setdefault((source.file, built.digest), {})
            spelling = span_id if built.spelling is None else built.spelling
            key = link_id(f"{built.digest} {bodies.setdefault(spelling, len(bodies))}")
            if exchange.conversation == exchange.key:
                exchange.conversation = key
            exchange.key = key
        self._add(exchange)

    def _id_is_reused(self, exchange: Exchange, message_id: bytes) -> bool:
        """A mock or a scrubber may give every response one id, but a request has only one reply."""
        first_id = self._message_ids.setdefault(exchange.key, message_id)
        first = self._first.get(exchange.key)
        if not first or first.behind_gateway != exchange.behind_gateway:
            return False
        if first_id and message_id and first_id != message_id:
            return True
        answered = bool(first.reply and exchange.reply)
        differs = first.reply != exchange.reply and (
            answered or first.messages != exchange.messages
        )
        return differs and set(first.reply_links).isdisjoint(exchange.reply_links)

    def _add(self, exchange: Exchange) -> None:
        first = self._first.setdefault(exchange.key, exchange)
        if first is not exchange:
            # Both sides of a gateway may have captured the request, each as it saw it.
            sighting = _sighting(exchange)
            if sighting == _sighting(first) or sighting in self._seen:
                return
            self._seen.add(sighting)
        self.exchanges.append(_compacted(exchange))
        self._added(exchange)


def _sighting(exchange: Exchange) -> tuple[int, int, bool]:
    return exchange.key, exchange.bound_digest, exchange.behind_gateway


def _compacted(exchange: Exchange) -> Exchange:
    """All are held at once, so equal strings are shared."""
    exchange.model, exchange.request_model = intern(exchange.model), intern(exchange.request_model)
    exchange.organization = intern(exchange.organization)
    exchange.workspace = intern(exchange.workspace)
    exchange.stop_reason = intern(exchange.stop_reason)
    exchange.service_tier = intern(exchange.service_tier)
    return exchange
