"""Judges a test's calls as the strictest model would, whatever answered them.

A cassette or a mock says that all is well however the request has changed, so only its word that
something failed is believed.
"""

from collections import Counter
from collections.abc import Mapping

from msgspec.structs import replace

from prefixwatch.auditing.audit import KEY, Audit, find
from prefixwatch.collector.builder import read_content
from prefixwatch.collector.call import Call
from prefixwatch.collector.captures.built import note_missing_beta
from prefixwatch.collector.captures.exchanges import Captured
from prefixwatch.collector.captures.position import Position
from prefixwatch.collector.wire.values import dig
from prefixwatch.core.exchange import Exchange, order
from prefixwatch.core.findings import PREFIX_MISMATCH
from prefixwatch.core.fingerprints.records import THINKING_KINDS, TOOL_CALL_KINDS, decode, encode
from prefixwatch.processors.advice.recipes import advise
from prefixwatch.processors.analysis.lookup.history import History
from prefixwatch.processors.analysis.result import Findings
from prefixwatch.testing.unsigned import Replies

_STRICT_MODEL = "claude-fable-5-2"
_REFUSED = ("thinking_modified", "signature_corrupted")


def judge(calls: Mapping[Position, Call]) -> Audit:
    """The calls are in the order in which they ended."""
    captured = Captured(((at, _distinct(call, at)) for at, call in calls.items()), KEY)
    exchanges = [x for x in captured.exchanges if x.operation != "stand_in"]
    reused = _reused_links(exchanges)
    exchanges = [_strictly(exchange, reused) for exchange in exchanges]
    found = {findings.exchange.key: findings for findings in find(exchanges)}

    replies = Replies()
    for exchange in exchanges:
        findings = found.get(exchange.key) or Findings(exchange)
        if not findings.mismatches and (mismatch := replies.check(exchange)):
            request, _ = read_content(calls[captured.source(exchange)])
            if dig(request, "thinking", "type") != "disabled":
                mismatch.call_site, mismatch.framework = exchange.call_site, exchange.framework
                advise(mismatch, exchange)
                findings.mismatches.append(mismatch)
                found[exchange.key] = findings
        replies.add(exchange)
    return Audit(captured, sorted(found.values(), key=lambda findings: order(findings.exchange)))


def _distinct(call: Call, position: Position) -> Call:
    """A test may freeze the clock, and give every response the same request id and message id."""
    # With LiteLLM's `User-Agent`, a call would be known by its message id.
    headers = {name: x for name, x in call.request_headers.items() if name != "user-agent"}
    return replace(
        call, time_ns=0, identity=position.file, request_headers=headers, response_headers={}
    )


def is_fatal(findings: Findings) -> bool:
    return any(mismatch.reason == PREFIX_MISMATCH for mismatch in findings.mismatches) or any(
        warning.kind in _REFUSED for warning in findings.warnings
    )


def _reused_links(exchanges: list[Exchange]) -> set[int]:
    """Those that name no one reply: several had them, or a request had them before any reply."""
    uses: Counter[int] = Counter()
    for exchange in exchanges:
        uses.update([link for link in History(exchange).thinking_links if link not in uses])
        uses.update(exchange.reply_links)
    return {link for link, count in uses.items() if count > 1}


def _strictly(exchange: Exchange, reused: set[int]) -> Exchange:
    strict = replace(
        exchange,
        model=_STRICT_MODEL,
        messages=_unlinked(exchange.messages, reused),
        reply=_unlinked(exchange.reply, reused),
        reply_links=tuple(link for link in exchange.reply_links if link not in reused),
        # A mock's usage means nothing, so no cache miss is priced.
        cache_read_tokens=0,
        cache_write_5m_tokens=0,
        cache_write_1h_tokens=0,
        iterations=(),
    )
    if set(exchange.transformation_reasons) != {PREFIX_MISMATCH}:
        strict.transformations = -1
        strict.transformation_types = strict.transformation_reasons = ()
        strict.transformation_paths = ()
    note_missing_beta(strict)
    return strict


def _unlinked(packed: str, reused: set[int]) -> str:
    """Or a block that was removed would seem to have moved to where its id comes again."""
    linked = THINKING_KINDS | TOOL_CALL_KINDS
    return encode(
        block._replace(extra=0) if block.kind in linked and block.extra in reused else block
        for block in decode(packed)
    )
