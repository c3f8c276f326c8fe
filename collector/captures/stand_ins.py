"""Where no response was captured, the first request that carries a block stands for its producer.

Stand-ins are made only for the blocks of requests that do more than append, so a healthy capture
needs none.
"""

import re
from base64 import b64decode
from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import pairwise
from typing import NamedTuple

from xxhash import xxh3_64_intdigest

from prefixwatch.core.exchange import Exchange, order
from prefixwatch.core.fingerprints.records import (
    BREAKPOINT,
    ONE_HOUR,
    PLAIN_STRING,
    RECORD,
    RECORD_CHARS,
    STARTS_MESSAGE,
    THINKING_KINDS,
    bound_content,
    decode,
    digest63,
    head_content,
    link_id,
)

_THINKING = re.compile(b"[%b]" % bytes(THINKING_KINDS))
_COMPARED_FLAGS = bytes(flags & ~(BREAKPOINT | ONE_HOUR | PLAIN_STRING) for flags in range(256))

_Unanswered = dict[int, dict[str, Exchange]]
"""The first request without a response, by its `bound_digest` and then its model."""


class _First(NamedTuple):
    """The first request that carried a block."""

    carrier: Exchange
    prefix: int
    """A digest of its prompt up to the block. 0 if an older block may fail in it."""


def stand_ins(exchanges: Collection[Exchange]) -> list[Exchange]:
    if not any(map(lacks_response, exchanges)):
        return []
    produced = {link for exchange in exchanges for link in exchange.reply_links}
    first: dict[int, _First] = {}
    wanted: set[int] = set()
    unanswered: _Unanswered = defaultdict(dict)
    for exchange in sorted(exchanges, key=order):
        if exchange.operation != "generate" or exchange.continues_thread:
            continue
        if lacks_response(exchange):
            unanswered[exchange.bound_digest].setdefault(exchange.model, exchange)
        records, ends = _thinking(exchange)
        known = next((link for link in reversed(ends) if link in first or link in produced), None)
        appends = known is None or (
            known in first and first[known].prefix == xxh3_64_intdigest(records[: ends[known]])
        )
        # Subtracting from `ends.keys()` would walk through every link seen so far.
        unseen = set(ends) - produced
        for link in unseen.difference(first):
            prefix = xxh3_64_intdigest(records[: ends[link]]) if appends else 0
            first[link] = _First(exchange, prefix)
        if not appends or _reports_failure(exchange):
            wanted.update(
                link
                for link in unseen - wanted
                if lacks_response(exchange) or lacks_response(first[link].carrier)
            )

    carried: dict[str, tuple[Exchange, set[int]]] = {}
    for link in wanted:
        carrier = first[link].carrier
        # The API refused a block of this one, so it shows how none was produced.
        if not _reports_failure(carrier):
            carried.setdefault(carrier.span_id, (carrier, set()))[1].add(link)
    return [made for _, pair in sorted(carried.items()) for made in _made_from(*pair, unanswered)]


def lacks_response(exchange: Exchange) -> bool:
    return exchange.operation == "generate" and not (
        exchange.reply or exchange.stop_reason or exchange.error_type
    )


def _reports_failure(exchange: Exchange) -> bool:
    return exchange.transformations > 0 or exchange.error_kind == "binding"


def _thinking(exchange: Exchange) -> tuple[memoryview, dict[int, int]]:
    """The prompt's records, less what binding ignores, and where each thinking block ends."""
    size, records = RECORD.size, bytearray(b64decode(exchange.tools + exchange.system))
    records += b64decode(exchange.messages)
    records[1::size] = records[1::size].translate(_COMPARED_FLAGS)
    ends = [match.end() * size for match in _THINKING.finditer(records[::size])]
    links = {RECORD.unpack_from(records, end - size)[-1]: end for end in ends}
    links.pop(0, None)
    return memoryview(records), links


def _made_from(carrier: Exchange, links: set[int], unanswered: _Unanswered) -> Iterator[Exchange]:
    """One for each message with any of these blocks. None has a `full_digest` to append to."""
    blocks = decode(carrier.messages)
    bound = head_content(decode(carrier.tools), decode(carrier.system))
    starts = [at for at, block in enumerate(blocks) if block.flags & STARTS_MESSAGE]
    last_thinking = 0
    for start, end in pairwise([*starts, len(blocks)]):
        thinking = [block.extra for block in blocks[start:end] if block.kind in THINKING_KINDS]
        if own := tuple(link for link in thinking if link in links):
            bound_digest = digest63(bound)
            yield Exchange(
                key=link_id(f"stand-in {carrier.key} {start}"),
                operation="stand_in",
                time_ns=carrier.time_ns,
                span_id=carrier.span_id,
                service=carrier.service,
                version=carrier.version,
                environment=carrier.environment,
                call_site=carrier.call_site,
                behind_gateway=carrier.behind_gateway,
                model=_producing_model(carrier, unanswered.get(bound_digest, {})),
                betas=carrier.betas,
                format=carrier.format,
                key_id=carrier.key_id,
                length=len(carrier.tools) + len(carrier.system) + end * RECORD_CHARS,
                tools=carrier.tools,
                tool_names=carrier.tool_names,
                system=carrier.system,
                system_lines=carrier.system_lines,
                billing_line=carrier.billing_line,
                messages=carrier.messages[: start * RECORD_CHARS],
                reply=carrier.messages[start * RECORD_CHARS : end * RECORD_CHARS],
                bound_digest=bound_digest,
                reply_links=own,
                last_thinking_link=last_thinking,
                last_kept_link=last_thinking,
                conversation=carrier.conversation,
            )
        bound += bound_content(blocks[start:end])
        last_thinking = next(filter(None, reversed(thinking)), last_thinking)


def _producing_model(carrier: Exchange, asked: dict[str, Exchange]) -> str:
    """The one model that was sent the prompt before a block, or else the carrier's."""
    models = [model for model, request in asked.items() if order(request) < order(carrier)]
    return models[0] if len(models) == 1 else carrier.model
