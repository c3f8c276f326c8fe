"""The one span builder: an HTTP attempt in, exchanges out. The hook, proxy and `audit` use it."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from copy import copy
from typing import Any

import msgspec
from xxhash import xxh3_128

from prefixwatch.collector.call import Call
from prefixwatch.collector.fingerprint.memo import Memo
from prefixwatch.collector.fingerprint.prompt import Fingerprinter, Prompt
from prefixwatch.collector.frameworks import framework_of
from prefixwatch.collector.wire import litellm
from prefixwatch.collector.wire.batches import batch_requests, batch_results
from prefixwatch.collector.wire.outcome import record_outcome
from prefixwatch.collector.wire.reply import read_reply
from prefixwatch.collector.wire.request import Request, in_messages_shape, read_request
from prefixwatch.collector.wire.routes import Route, find_route
from prefixwatch.collector.wire.values import Object, as_label, as_list, as_text, dig
from prefixwatch.core.exchange import SPAN_FIELDS, STRIP_THINKING, Exchange
from prefixwatch.core.fingerprints.records import link_id
from prefixwatch.core.models import model_name, without_account

# Requests of Message Batches, which wait here for their results.
_SUBMITTED = Memo(max_bytes=20_000_000)
_SUBMITTED_BYTES = 1500

_Begun = tuple[Exchange, Prompt | None]


class Builder:
    """Cheap to make: what it remembers is shared by the whole process."""

    def __init__(self, key: bytes | str) -> None:
        secret = key.encode(errors="surrogatepass") if isinstance(key, str) else key
        self._fingerprinter = Fingerprinter(secret)

    def build(self, call: Call) -> list[Exchange]:
        """One exchange for a generation or token count, one a result for a batch, else none.

        A request that cannot be read still gives an exchange, without fingerprints.
        """
        return self.build_each([call])[0]

    def build_each(self, calls: Sequence[Call]) -> list[list[Exchange]]:
        """Quicker than one by one, as each step's code stays in the CPU's caches."""
        routed = [(call, find_route(call.method, call.url, call.provider)) for call in calls]
        single = [(call, route) for call, route in routed if route and route.is_single]
        replies = [read_reply(route, call.response_body) for call, route in single]
        begun = [self._begin(c, route, read_request(route, c.request_body)) for c, route in single]
        names = [
            _answer(exchange, call, reply)
            for (call, _), (exchange, _), reply in zip(single, begun, replies, strict=True)
        ]
        ended = map(self._end, begun, replies, names)
        return [
            [next(ended)] if route and route.is_single else self._batch(call, route)
            for call, route in routed
        ]

    def _begin(self, call: Call, route: Route, request: Request | None) -> _Begun:
        exchange = _describe(call, route, request or Request())
        if request is not None:
            with suppress(RecursionError):
                return exchange, self._fingerprinter.record_request(exchange, request)
        return exchange, None

    def _end(self, begun: _Begun, reply: Object, name: str) -> Exchange:
        exchange, prompt = begun
        if prompt is not None:
            with suppress(RecursionError):
                self._fingerprinter.record_reply(exchange, prompt, reply)
        exchange.key = link_id(name)
        exchange.conversation = exchange.conversation or exchange.key
        return exchange

    def _batch(self, call: Call, route: Route | None) -> list[Exchange]:
        if route and route.action == "batch_results":
            return list(self._results(call, route))
        if route:
            self._submit(call, route, as_text(read_reply(route, call.response_body).get("id")))
        return []

    def _submit(self, call: Call, route: Route, batch_id: str) -> None:
        for custom_id, body in batch_requests(call.request_body) if batch_id else ():
            exchange, prompt = self._begin(call, route, read_request(route, body))
            size = _SUBMITTED_BYTES + 4 * exchange.length
            _SUBMITTED.put(f"{batch_id}/{custom_id}", (self, exchange, prompt), size)

    def _results(self, call: Call, route: Route) -> Iterator[Exchange]:
        for custom_id, status, reply in batch_results(call.response_body):
            name = f"{route.batch_id}/{custom_id}"
            # A process that did not submit the batch knows its cost but not its prompts.
            # One that did may have used another key, so the same builder fingerprints the reply.
            builder, begun, prompt = _SUBMITTED.get(name) or (self, *self._begin(call, route, None))
            exchange = copy(begun)
            exchange.status = status
            exchange.trace_id, exchange.span_id = call.trace_id, call.span_id
            record_outcome(exchange, call.response_headers, reply)
            # The header's id names the download, which every result shares.
            exchange.request_id = as_label(reply.get("request_id"))
            exchange.service_tier = "batch"
            yield builder._end((exchange, prompt), reply, name)


def is_batch_results(call: Call) -> bool:
    """Results are joined to requests already built, so a reader of files builds these last."""
    route = find_route(call.method, call.url, call.provider)
    return route is not None and route.action == "batch_results"


def read_content(call: Call) -> tuple[Object, Object]:
    """The request and its assembled reply in Messages shape, indexed as the fingerprints are.

    Either is empty if it cannot be read. This is prompt text: it must never reach a span.
    """
    route = find_route(call.method, call.url, call.provider)
    if route is None or not route.is_single:
        return {}, {}
    request = read_request(route, call.request_body)
    return in_messages_shape(request) if request else {}, read_reply(route, call.response_body)


def span_attributes(exchange: Exchange) -> dict[str, Any]:
    attributes: dict[str, Any] = msgspec.to_builtins(exchange)
    for name in SPAN_FIELDS:
        attributes.pop(name, None)
    return attributes


def _describe(call: Call, route: Route, request: Request) -> Exchange:
    model_id = as_label(route.model or request.model)  # Anything else may be prompt text.
    automatic_ttl = "1h" if dig(request.cache_control, "ttl") == "1h" else "5m"
    binding = dig(request.thinking, "block_binding")
    return Exchange(
        key=0,
        time_ns=call.time_ns,
        duration_ns=call.duration_ns,
        trace_id=call.trace_id,
        span_id=call.span_id,
        service=call.service,
        version=call.version,
        environment=call.environment,
        call_site=call.call_site,
        framework=call.framework or framework_of(str(call.request_headers.get("user-agent", ""))),
        frames=call.frames,
        operation="count_tokens" if route.action == "count_tokens" else "generate",
        # In an application, which has a call site, LiteLLM is a library and no gateway.
        behind_gateway=call.behind_gateway
        or (litellm.sent_by_litellm(call) and not call.call_site),
        tenant=call.tenant,
        tags=call.tags,
        conversation_id=call.conversation_id,
        recovery=call.recovery,
        provider=route.provider,
        regional=route.is_regional(model_id),
        request_model=without_account(model_id),
        model=model_name(model_id),
        betas=_betas(call.request_headers.get("anthropic-beta"), request.anthropic_beta),
        mismatch_behavior=as_label(
            binding
            and (dig(binding, "prefix_mismatch_behavior") or dig(binding, "mismatch_behavior"))
        ),
        automatic_cache=automatic_ttl if request.cache_control else "",
        speed=as_label(request.speed),
        inference_geo=as_label(request.inference_geo),
        status=call.status,
        error_type=call.error,
    )


def _betas(header: str | None, in_body: Any) -> tuple[str, ...]:
    if not header and not in_body:
        return ()
    names = [*map(str.strip, str(header or "").split(",")), *as_list(in_body)]
    return tuple(sorted(set(map(as_label, names)) - {""}))


def _answer(exchange: Exchange, call: Call, reply: Object) -> str:
    """Records the outcome, and returns the name by which the request counts once."""
    if call.recovery == STRIP_THINKING:
        # The API judged the stripped request, and the fingerprints are of the caller's.
        reply.pop("input_transformations", None)
    record_outcome(exchange, call.response_headers, reply)
    return litellm.shared_id(call, reply) or exchange.request_id or _identity(call)


def _identity(call: Call) -> str:
    if name := call.identity or call.span_id:
        return name
    content = xxh3_128(b"%d %d " % (call.time_ns, call.status))
    content.update(call.request_body)
    content.update(call.response_body)
    return content.hexdigest()
