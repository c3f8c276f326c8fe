"""Joins the sightings of a call on both sides of a gateway, and says which side made an edit."""

from collections.abc import Sequence
from typing import Any, Literal

from msgspec.structs import replace

from prefixwatch.core.dimensions import LABELS
from prefixwatch.core.exchange import RESOURCE_FIELDS, Exchange, order
from prefixwatch.core.findings import PREFIX_MISMATCH, Finding, Mismatch
from prefixwatch.processors.analysis.binding.check import failing_blocks
from prefixwatch.processors.analysis.lookup.history import History, comparable
from prefixwatch.processors.analysis.lookup.links import Links, Lookup, Step, is_live
from prefixwatch.processors.analysis.lookup.pool import By
from prefixwatch.processors.analysis.result import Findings

Editor = Literal["", "caller", "gateway"]

# How far the clocks of the caller's machine and the gateway's may differ.
_SKEW_NS = 2 * 10**9


def counted(sightings: Sequence[Exchange]) -> Exchange:
    """The sighting whose usage counts.

    The stored usage of the others is set aside for good, so this rule must never change.
    """
    return max(sightings, key=_depth)


def nearest(sightings: Sequence[Exchange]) -> Exchange:
    """The sighting nearest the API. It has the request that was judged."""
    return counted(_firsthand(sightings))


def caller_of(sightings: Sequence[Exchange]) -> Exchange | None:
    """The sighting in front of the gateway. If none is marked, it is the one that began first."""
    if len(sightings := _firsthand(sightings)) == 1:
        return None
    first, last = min(sightings, key=_depth), nearest(sightings)
    in_front = not first.behind_gateway and (last.behind_gateway or first.time_ns < last.time_ns)
    return first if in_front else None


def _firsthand(sightings: Sequence[Exchange]) -> Sequence[Exchange]:
    """The live sightings, plus an imported one if nothing was seen live behind the gateway."""
    if len(sightings) == 1 or not (live := list(filter(is_live, sightings))):
        return sightings
    if any(seen.behind_gateway for seen in live):
        return live
    return live + [seen for seen in sightings if seen.behind_gateway]


def caller_labels(exchange: Exchange, caller: Exchange) -> dict[str, Any]:
    """The labels that say whose call it was. The caller's win over the gateway's."""
    named = caller if caller.service else exchange
    code = ("call_site", "framework", "frames")
    labels = {
        name: getattr(caller, name) or getattr(exchange, name)
        for name in (*LABELS, "conversation_id", *code)
        if name != "model"  # The caller may know the model only by the gateway's alias.
    }
    return labels | {name: getattr(named, name) for name in RESOURCE_FIELDS}


def join_caller(findings: Findings, sightings: Sequence[Exchange]) -> Step[None]:
    """Puts the findings for the nearest sighting under the caller's name, if that was seen."""
    exchange = findings.exchange
    if caller := caller_of(sightings):
        callers = [caller]
    elif exchange.behind_gateway and findings.all and not exchange.succeeded:
        callers = yield from _calls_under_way(findings)
    else:
        return
    if len({(other.service, other.version) for other in callers}) != 1:
        return
    trace_id = callers[0].trace_id or exchange.trace_id
    findings.exchange = replace(exchange, trace_id=trace_id, **caller_labels(exchange, callers[0]))
    for finding in findings.all:
        producer = yield from _name_producers_caller(finding, findings.awaits)
        if producer and isinstance(finding, Mismatch):
            yield from _name_side(finding, exchange, callers, producer, findings.awaits)


def _calls_under_way(findings: Findings) -> Step[list[Exchange]]:
    """A gateway that retries hides the failed attempt, so no caller shares its key.

    Its caller continued the same reply, and was waiting at the time.
    """
    attempt, link = findings.exchange, findings.exchange.previous_link
    if not link:
        return []
    findings.awaits.add((By.PREVIOUS, link))
    found = (yield Lookup(By.PREVIOUS, [link], outline=True)).get(link, ())
    for skew in (0, _SKEW_NS):
        if waiting := {
            (call.key, call.span_id)
            for call in found
            if not call.behind_gateway
            and call.operation == attempt.operation
            and -skew <= attempt.time_ns - call.time_ns <= call.duration_ns + skew
        }:
            keys = sorted({key for key, _ in waiting})
            whole = yield Lookup(By.KEY, keys)
            calls = [call for key in keys for call in whole.get(key, ())]
            return [call for call in calls if (call.key, call.span_id) in waiting]
    return []


def _name_producers_caller(finding: Finding, awaits: set[tuple[By, int]]) -> Step[Exchange | None]:
    """Puts the producer under its caller's name too, and returns that caller's sighting."""
    if not (key := finding.producer_key):
        return None
    awaits.add((By.KEY, key))
    if producer := caller_of((yield Lookup(By.KEY, [key]))[key]):
        finding.producer_call_site = producer.call_site
        if producer.service:
            finding.producer_service, finding.producer_version = producer.service, producer.version
    return producer


def _name_side(
    mismatch: Mismatch,
    exchange: Exchange,
    callers: list[Exchange],
    producer: Exchange,
    awaits: set[tuple[By, int]],
) -> Step[None]:
    sides = set()
    for caller in callers:
        # Callers may know the model only by the gateway's alias, and the check needs its name.
        links = _CallerLinks(replace(caller, model=exchange.model))
        links.awaits = awaits
        sides.add((yield from _side(mismatch, producer, links)))
    if len(sides) == 1:
        mismatch.edited_by = sides.pop()
    if mismatch.edited_by == "gateway":
        deploy = f"{exchange.service} {exchange.version}".strip()
        gateway = f"The gateway ({deploy})" if deploy else "The gateway"
        mismatch.fix = f"{gateway} made this change, so fix it there. {mismatch.fix}"


def _side(mismatch: Mismatch, producer: Exchange, links: Links) -> Step[Editor]:
    """Each side is compared only with itself, so the two need not share a key."""
    caller = links.exchange
    if mismatch.cause == "model_switched":
        return "gateway" if caller.request_model == producer.request_model else "caller"
    if mismatch.reason != PREFIX_MISMATCH or not mismatch.first_changed:
        return ""
    if not (caller.intact and producer.intact and comparable(caller, producer)):
        return ""
    if not (whole := (yield from links.unthreaded(caller))):
        return ""
    failing = yield from failing_blocks(History(whole), links)
    return "caller" if PREFIX_MISMATCH in failing else "gateway"


class _CallerLinks(Links):
    """Follows links among callers' sightings, to compare what callers sent and got."""

    def _requests(self, matches: Sequence[Exchange]) -> Sequence[Exchange]:
        fronts = {match.key: match for match in sorted(matches, key=_depth, reverse=True)}
        models = {match.key: match.model for match in sorted(matches, key=_depth)}
        return [
            replace(fronts[request.key], model=models[request.key])
            for request in super()._requests(matches)
            if not fronts[request.key].behind_gateway
        ]


def _depth(exchange: Exchange) -> tuple[bool, tuple[int, str]]:
    return exchange.behind_gateway, order(exchange)
