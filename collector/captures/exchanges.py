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
from prefixwatch.collector.captures.stand_ins import stand_ins
from prefixwatch.collector.fingerprint.blocks import sorted_json
from prefixwatch.collector.wire.values import UNREADABLE, parse
from prefixwatch.core.exchange import REPORTING_BETA, Exchange
from prefixwatch.core.fingerprints.records import link_id

_MESSAGE_ID = re.compile(rb"msg_\w+")
_CLAUDE_URL = re.compile(r"^$|/v1/messages|anthropic|/model/")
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
        """Calls to other APIs that happen to have a path like Claude's."""
        self._sources: list[Position] = []
        self._first: dict[int, Exchange] = {}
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
        elif not exchange.messages and not _CLAUDE_URL.search(call.url):
            self.skipped += 1
        elif problem := _problem(call, exchange):
            self.problems.append(Unreadable(self.source(exchange), problem))
        else:
            if not call.status and not call.error and call.request_headers:
                note_missing_beta(exchange)
            self._identify(call, exchange)
            self._add(exchange)
            if _response_is_unreadable(call, exchange):
                message = "the response's body is cut off, or is neither JSON nor a stream"
                self.problems.append(Unreadable(self.source(exchange), message))

    def _identify(self, call: Call, exchange: Exchange) -> None:
        named = self._first.get(exchange.key, exchange)
        # A mock or a scrubber may give every response one id, but a request has only one reply.
        reused = named.reply != exchange.reply and named.messages != exchange.messages
        reused = reused and set(named.reply_links).isdisjoint(exchange.reply_links)
        if reused or exchange.key == link_id(call.span_id):
            # Fingerprints leave out a few things, such as an image's URL. But one file has one
            # spelling, so bodies that differ within it are different requests.
            digest = _content_digest(call, exchange)
            bodies = self._bodies.setdefault((self.source(exchange).file, digest), {})
            number = bodies.setdefault(xxh3_64_intdigest(call.request_body), len(bodies))
            key = link_id(f"{digest} {number}")
            if exchange.conversation == exchange.key:
                exchange.conversation = key
            exchange.key = key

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


def _problem(call: Call, exchange: Exchange) -> str:
    if exchange.error_type:
        return ""  # perhaps for the very reason that the request cannot be read
    if not call.request_body:
        return "the request's body was not captured"
    if not exchange.messages and not exchange.continues_thread:
        return "the request's body is cut off, is not JSON or has no `messages`"
    return ""


def _response_is_unreadable(call: Call, exchange: Exchange) -> bool:
    if exchange.status != 200 or exchange.reply or exchange.input_tokens or exchange.error_type:
        return False
    body = bytes(call.response_body).strip()
    return bool(body) and b"data:" not in body and body[0] != 0 and parse(body) is None


def _content_digest(call: Call, exchange: Exchange) -> str:
    """Of what a capture says, not of how it is spelled. Fingerprints stand for the bulk."""
    # Left out: what depends on the call's place in a file, or on how finely a format tells time.
    said = replace(exchange, key=0, span_id="", conversation=0, time_ns=exchange.time_ns // 10**6)
    digest = xxh3_128(msgspec.msgpack.encode(said))
    if ids := _MESSAGE_ID.findall(call.response_body):
        digest.update(min(ids))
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
