"""The analysis of one request. Its result depends only on what is in the pool."""

from prefixwatch.core.causes import NOT_COMPARABLE
from prefixwatch.core.exchange import Exchange
from prefixwatch.processors.advice.recipes import advise
from prefixwatch.processors.analysis import gateway
from prefixwatch.processors.analysis.binding import warnings
from prefixwatch.processors.analysis.binding.mismatches import attribute
from prefixwatch.processors.analysis.binding.refusals import refusal
from prefixwatch.processors.analysis.binding.verdicts import generated, verdicts
from prefixwatch.processors.analysis.cache.misses import cache_miss
from prefixwatch.processors.analysis.lookup.history import Histories, History
from prefixwatch.processors.analysis.lookup.links import Links, Lookup, Step
from prefixwatch.processors.analysis.lookup.origins import summarized
from prefixwatch.processors.analysis.lookup.pool import By
from prefixwatch.processors.analysis.result import Findings


def appends_to(exchange: Exchange, predecessor: Exchange) -> bool:
    return exchange.model == predecessor.model and (
        exchange.continues_thread or exchange.prefix_digest == predecessor.full_digest
    )


def analyse_request(sighting: Exchange, histories: Histories) -> Step[Findings]:
    sightings = (yield Lookup(By.KEY, [sighting.key])).get(sighting.key) or [sighting]
    findings = yield from _analyse(Links(gateway.nearest(sightings), histories))
    yield from gateway.join_caller(findings, sightings)
    caller = findings.exchange
    for finding in findings.all:
        finding.call_site, finding.framework = caller.call_site, caller.framework
        advise(finding, caller)
    return findings


def _analyse(links: Links) -> Step[Findings]:
    exchange = links.exchange
    links.awaits.add((By.KEY, exchange.key))
    findings = Findings(exchange, awaits=links.awaits)
    if exchange.operation == "stand_in":
        return findings

    predecessor = yield from links.predecessor()
    if not (yield from _can_be_judged(exchange, predecessor, links)):
        return findings
    request = yield from readable(exchange, links)
    if refused := (yield from refusal(request, predecessor, links)):
        # A missing beta can also be seen in a request that was never sent.
        refused.rejected = refused.kind != "beta_missing" or exchange.status == 400
        findings.warnings.append(refused)
    appends = bool(predecessor and appends_to(exchange, predecessor))
    for verdict in (yield from verdicts(exchange, request, links)):
        findings.mismatches.append((yield from attribute(verdict, request, appends, links)))
        findings.stale |= verdict.outcome != "rejected"
    if generated(exchange) and not appends:
        already_said = any(mismatch.cause == NOT_COMPARABLE for mismatch in findings.mismatches)
        if not already_said and (
            unseen := (yield from warnings.not_comparable(predecessor, links))
        ):
            findings.warnings.append(unseen)
        if request:
            findings.warnings += yield from warnings.inferred(request, predecessor, links)
    if predecessor and (miss := (yield from cache_miss(exchange, request, predecessor, links))):
        findings.cache_miss = miss.name_producer(predecessor)
    return findings


def readable(exchange: Exchange, links: Links) -> Step[History | None]:
    """The request's whole history, unless part of it is truncated or unseen."""
    if not exchange.intact:
        return None
    if exchange.continues_thread and exchange.transformations <= 0 and not exchange.error_kind:
        return None  # A client cannot edit what the server holds, so skip rebuilding it.
    whole = yield from links.unthreaded(exchange)
    if not whole:
        return None
    request = History(whole)
    if request.compactions:
        request.summarized = yield from summarized(request, links)
    return request


def _can_be_judged(exchange: Exchange, predecessor: Exchange | None, links: Links) -> Step[bool]:
    """False for a request that the API said nothing of and that links to nothing seen so far."""
    if predecessor or exchange.reported:
        return True
    link = exchange.last_thinking_link
    return bool(link and (yield from links.producers([link], outline=True)))
