"""Turns captured calls into exchanges: each request once, however it was saved."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from sys import intern

import msgspec
from msgspec import Raw
from msgspec.structs import replace
from xxhash import xxh3_64_intdigest, xxh3_128

from prefixwatch.collector.builder import Builder, is_batch_results
from prefixwatch.collector.call import Call
from prefixwatch.collector.captures.position import Position, Unreadable
from prefixwatch.collector.captures.stand_ins import lacks_response, stand_ins
from prefixwatch.collector.captures.unread import (
    is_another_api,
    unread_request,
    unread_response,
    was_billed,
)
from prefixwatch.collector.fingerprint.blocks import sorted_json
from prefixwatch.collector.wire.values import UNREADABLE, parse
from prefixwatch.core.exchange import REPORTING_BETA, Exchange
from prefixwatch.core.fingerprints.records import link_id

_MESSAGE_ID = re.compile(rb'"id": ?"(msg_\w+)')
_ID_HEADERS = ("request-id", "x-amzn-requestid", "apim-request-id")
_GROUP_CALLS, _GROUP_BYTES = 64, 1_000_000
_PROMPT = ("messages", "system", "tools")

_members = msgspec.json.Decoder(dict[str, Raw]).decode


class Captured:
    """An exchange's `span_id` is the position of its call, in hex."""

    def __init__(self, calls: Iterable[tuple[Position, Call]], key: bytes | str) -> None:
        self.exchanges: list[Exchange] = []
        """With stand-ins for producers whose responses were not captured."""
        self.problems: list[Unreadable] = []
        self.skipped = 0
        """Calls that are not to the Messages API, though their path is like one of its own."""
        self._sources: list[Position] = []
        self._first: dict[int, Exchange] = {}
        self._message_ids: dict[int, bytes] = {}
        self._seen: set[tuple[int, int, bool]] = set()
        self._bodies: dict[tuple[str, str], dict[int, int]] = {}
        builder = Builder(key)
        for group in _groups(self._results_last(calls)):
            for call, exchanges in zip(group, builder.build_each(group), strict=True):
                for exchange in exchanges:
                    self._take(call, exchange)
        for exchange in stand_ins(self.exchanges):
            self._add(exchange)

    @property
    def claude_calls(self) -> int:
        return len(self._sources) - self.skipped

    @property
    def unanswered(self) -> int:
        """Requests with no response in any capture. The API's verdict on them is not known."""
        answered = {exchange.key for exchange in self.exchanges if not lacks_response(exchange)}
        return len(self._first.keys() - answered)

    def request(self, key: int) -> Exchange | None:
        return self._first.get(key)

    def source(self, exchange: Exchange) -> Position:
        return self._sources[int(exchange.span_id, 16) - 1]

    def _results_last(self, calls: Iterable[tuple[Position, Call]]) -> Iterator[Call]:
        results = []
        for source, call in calls:
            self._sources.append(source)
            call.span_id = f"{len(self._sources):016x}"
            if is_batch_results(call):
                results.append(call)
            else:
                yield call
        yield from results

    def _take(self, call: Call, exchange: Exchange) -> None:
        if is_batch_results(call):
            self._add(exchange)
            return
        if is_another_api(call, exchange):
            self.skipped += 1
            return
        bad_request = unread_request(call, exchange)
        if problem := bad_request or unread_response(call, exchange):
            self.problems.append(Unreadable(self.source(exchange), problem))
        if bad_request and not was_billed(exchange):
            return
        if not call.status and not call.error and call.request_headers:
            note_missing_beta(exchange)
        self._identify(call, exchange)
        self._add(exchange)

    def _identify(self, call: Call, exchange: Exchange) -> None:
        """Gives it a key of its content where it has no id, or one that another call has too."""
        unnamed = exchange.key == link_id(call.span_id)
        if not (unnamed or self._id_is_reused(call, exchange)):
            return
        # Fingerprints leave out a few things, such as an image's URL. But one file has one
        # spelling, so bodies that differ within it are different requests. Where ids were
        # scrubbed, even equal entries of a file were each paid for.
        digest = _content_digest(call, exchange)
        scrubbed = unnamed and any(map(call.response_headers.get, _ID_HEADERS))
        spelling = call.span_id.encode() if scrubbed else call.request_body
        bodies = self._bodies.setdefault((self.source(exchange).file, digest), {})
        number = bodies.setdefault(xxh3_64_intdigest(spelling), len(bodies))
        key = link_id(f"{digest} {number}")
        if exchange.conversation == exchange.key:
            exchange.conversation = key
        exchange.key = key

    def _id_is_reused(self, call: Call, exchange: Exchange) -> bool:
        """A mock or a scrubber may give every response one id, but a request has only one reply."""
        message_id = _message_id(call)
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


def _groups(calls: Iterable[Call]) -> Iterator[list[Call]]:
    group, size = [], 0
    for call in calls:
        group.append(call)
        size += len(call.request_body) + len(call.response_body)
        if size > _GROUP_BYTES or len(group) == _GROUP_CALLS:
            yield group
            group, size = [], 0
    yield group


def note_missing_beta(exchange: Exchange) -> None:
    """For a request whose headers are known, and that the API's own answer does not judge."""
    if exchange.mismatch_behavior and REPORTING_BETA not in exchange.betas:
        exchange.error_kind = exchange.error_kind or "beta_missing"


def _sighting(exchange: Exchange) -> tuple[int, int, bool]:
    return exchange.key, exchange.bound_digest, exchange.behind_gateway


def _message_id(call: Call) -> bytes:
    found = _MESSAGE_ID.search(call.response_body)
    return bytes(found[1]) if found else b""


def _content_digest(call: Call, exchange: Exchange) -> str:
    """Of what a capture says, not of how it is spelled. Fingerprints stand for the bulk."""
    # Left out: what depends on the call's place in a file, or on how finely a format tells time.
    said = replace(exchange, key=0, span_id="", conversation=0, time_ns=exchange.time_ns // 10**6)
    digest = xxh3_128(msgspec.msgpack.encode(said))
    if message_id := _message_id(call):
        digest.update(message_id)
    else:
        with suppress(*UNREADABLE):
            members = _members(call.request_body).items()
            digest.update(sorted_json({k: parse(v) for k, v in members if k not in _PROMPT}))
    return digest.hexdigest()


def _compacted(exchange: Exchange) -> Exchange:
    """All are held at once, so equal strings are shared."""
    exchange.model, exchange.request_model = intern(exchange.model), intern(exchange.request_model)
    exchange.organization = intern(exchange.organization)
    exchange.workspace = intern(exchange.workspace)
    exchange.stop_reason = intern(exchange.stop_reason)
    exchange.service_tier = intern(exchange.service_tier)
    return exchange
