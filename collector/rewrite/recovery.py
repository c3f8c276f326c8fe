"""Gets a conversation past a binding 400. The hook and the proxy send what this returns."""

from datetime import UTC, date, datetime
from typing import Any, NamedTuple

import msgspec

from prefixwatch.collector.call import Call
from prefixwatch.collector.fingerprint.memo import Memo
from prefixwatch.collector.log import contained, log
from prefixwatch.collector.rewrite import beta
from prefixwatch.collector.wire.errors import error_kind
from prefixwatch.collector.wire.reply import read_reply
from prefixwatch.collector.wire.routes import Route
from prefixwatch.collector.wire.values import UNREADABLE, Object, as_list, as_object, as_text, dig
from prefixwatch.core.exchange import DROP_BLOCK, STRIP_THINKING
from prefixwatch.core.fingerprints.records import link_id
from prefixwatch.core.times import zoned

REMEMBERED_REQUESTS = 100_000

_CONVERSE_FIELDS = "additionalModelRequestFields"


class Amended(NamedTuple):
    body: bytes
    recovery: str
    needs_beta_header: bool = False

    def record(self, call: Call) -> None:
        """`call` has the caller's body. Stripped thinking stays in it, or no edit would show."""
        call.recovery = self.recovery
        if self.recovery == DROP_BLOCK:
            call.request_body = self.body


class Recovery:
    """Knows a conversation by the last thinking block of its rejected request. Thread-safe."""

    def __init__(self, until: date | str | None = None) -> None:
        """Raises ValueError if `until` is not a date or a time."""
        self._end = _end_time(until) if until else None
        self._kept = Memo(2 * REMEMBERED_REQUESTS)
        self._used = False

    def keep(self, route: Route, body: bytes) -> Amended | None:
        """What to send instead of `body`, if its conversation was recovered before."""
        if not self._used or not (request := self._read(route, body)):
            return None
        links = _thinking_links(request)
        for count in range(len(links), 0, -1):
            if kept := self._kept.get(links[count - 1]):
                if kept == DROP_BLOCK and _can_drop(route, request):
                    # By its newest block, so that a rolling window does not forget it.
                    self._remember(links[-1], DROP_BLOCK)
                    return _dropping(route, request)
                # Thinking produced since was bound to the stripped history, so it is valid.
                self._remember(links[count - 1], kept)
                return _stripped(request, count)
        return None

    def retry(self, route: Route, body: bytes, refusal: bytes, tried: str) -> Amended | None:
        """What to send after a 400, if anything.

        `body` is the caller's own, and `tried` is the recovery that `keep` applied to it.
        """
        kind = error_kind(read_reply(route, refusal))
        # A gateway may lose the setting or the beta on the way.
        drop_failed = tried == DROP_BLOCK and kind in ("binding", "beta_missing")
        if not (kind == "binding" or drop_failed) or not (request := self._read(route, body)):
            return None
        if not (links := _thinking_links(request)):
            return None
        if not drop_failed and tried != STRIP_THINKING and _can_drop(route, request):
            amended = _dropping(route, request)
        else:
            amended = _stripped(request, len(links))
        self._remember(links[-1], amended.recovery)
        log.warning("prefixwatch is retrying a binding 400 with %s", amended.recovery)
        return amended

    def _remember(self, link: int, recovery: str) -> None:
        self._used = True
        self._kept.put(link, recovery, 1)

    def _read(self, route: Route, body: bytes) -> Object:
        """Empty for a request that must be left alone."""
        if self._end and datetime.now(UTC) >= self._end:
            return {}
        try:
            request = as_object(msgspec.json.decode(body))
        except UNREADABLE:
            return {}
        return {} if _thinking(route, request).get("block_binding") is not None else request


class Recoverable:
    """One call of the caller's. Send `kept` if there is one; after a 400, ask `retry`.

    It never raises, since a fault here should cost no more than the recovery.
    """

    def __init__(self, recovery: Recovery, route: Route, body: bytes) -> None:
        self.body = body
        self.kept: Amended | None = None
        self._recovery, self._route = recovery, route
        with contained:
            self.kept = recovery.keep(route, body)

    def retry(self, refusal: bytes) -> Amended | None:
        tried = self.kept.recovery if self.kept else ""
        with contained:
            return self._recovery.retry(self._route, self.body, refusal, tried)
        return None


def _end_time(until: date | str) -> datetime:
    try:
        return zoned(datetime.fromisoformat(str(until)))
    except ValueError:
        raise ValueError(f"{until!r} is not a date such as 2027-02-01") from None


def _thinking(route: Route, request: Object) -> Object:
    return as_object(dig(request.get(_CONVERSE_FIELDS) if route.converse else request, "thinking"))


def _signature(block: Any) -> str:
    """Empty unless the block is thinking."""
    if reasoning := dig(block, "reasoningContent"):
        return as_text(
            dig(reasoning, "reasoningText", "signature") or dig(reasoning, "redactedContent")
        )
    if dig(block, "type") in ("thinking", "redacted_thinking"):
        return as_text(block.get("signature") or block.get("data"))
    return ""


def _thinking_links(request: Object) -> list[int]:
    return [
        link_id(signature)
        for message in as_list(request.get("messages"))
        if dig(message, "role") == "assistant"
        for signature in map(_signature, as_list(message.get("content")))
        if signature
    ]


def _can_drop(route: Route, request: Object) -> bool:
    return (
        # A token count runs the same check, so it takes the same setting.
        beta.takes_beta(route._replace(action="generate"), as_text(request.get("model")))
        and _thinking(route, request).get("type") not in ("disabled", "between_tools")
        # A thread fixes its betas and `thinking`, and its continuations would lack ours.
        and not request.get("thread")
    )


def _dropping(route: Route, request: Object) -> Amended:
    # On the models that bind thinking, leaving `thinking` out means adaptive.
    thinking = {
        "type": "adaptive",
        **_thinking(route, request),
        "block_binding": {"prefix_mismatch_behavior": DROP_BLOCK},
    }
    if route.converse:
        fields = as_object(request.get(_CONVERSE_FIELDS))
        request[_CONVERSE_FIELDS] = {**fields, "thinking": thinking}
    else:
        request["thinking"] = thinking
    if route.betas_in_body:
        request = beta.body_with_beta(route, request)
    return Amended(msgspec.json.encode(request), DROP_BLOCK, not route.betas_in_body)


def _stripped(request: Object, count: int) -> Amended:
    """Without its oldest `count` thinking blocks, nor a message that held nothing else."""
    messages = []
    for message in request["messages"]:
        if count and dig(message, "role") == "assistant" and as_list(message.get("content")):
            content = []
            for block in message["content"]:
                if count and _signature(block):
                    count -= 1
                else:
                    content.append(block)
            if not content:
                continue
            message["content"] = content
        messages.append(message)
    return Amended(msgspec.json.encode({**request, "messages": messages}), STRIP_THINKING)
