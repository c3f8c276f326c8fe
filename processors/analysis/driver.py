"""Analyses many requests at once, serving their lookups together."""

from collections.abc import Collection, Container, Iterable

from prefixwatch.core.exchange import Exchange, order
from prefixwatch.processors.analysis.binding.verdicts import is_unobserved
from prefixwatch.processors.analysis.lookup.history import Histories
from prefixwatch.processors.analysis.lookup.links import Lookup
from prefixwatch.processors.analysis.lookup.pool import By, Pool
from prefixwatch.processors.analysis.lookup.rounds import Rounds
from prefixwatch.processors.analysis.request import analyse_request
from prefixwatch.processors.analysis.result import Findings


def analyse(
    exchanges: Iterable[Exchange], pool: Pool, planned: Container[int] = ()
) -> list[Findings]:
    """Findings for each request among these whole exchanges, which must be in the pool.

    Stale blocks fail again in requests that only append, which look routine. So where the API
    would not say so, the successors of a stale request are analysed too, except those whose keys
    are `planned` for another call.
    """
    results: dict[int, Findings] = {}
    pending = {exchange.key: exchange for exchange in exchanges}
    while pending:
        found = {findings.exchange.key: findings for findings in _run(pending.values(), pool)}
        results |= {key: found[key] for key in pending}
        links = {link for f in found.values() if f.stale for link in f.exchange.reply_links}
        successors = pool.fetch(By.PREVIOUS, links, outline=True) if links else {}
        pending = {
            successor.key: successor
            for matches in successors.values()
            for successor in matches
            if successor.key not in results
            and successor.key not in planned
            and is_unobserved(successor)
        }
    return list(results.values())


def likely_lookups(requests: Collection[Exchange]) -> list[Lookup]:
    """What nearly every analysis asks for."""
    links = {link for each in requests for link in (each.previous_link, each.failing_link) if link}
    stale = {link for each in requests if each.transformations > 0 for link in each.reply_links}
    return [
        Lookup(By.KEY, [each.key for each in requests]),
        Lookup(By.REPLY, links),
        Lookup(By.PREVIOUS, stale, outline=True),
    ]


def _run(requests: Collection[Exchange], pool: Pool) -> list[Findings]:
    """Turns of a conversation repeat most of their lookups, so one of each goes ahead."""
    rounds, histories = Rounds[Findings](pool), Histories()
    rounds.load(likely_lookups(requests))
    turns = sorted(requests, key=lambda request: (request.conversation, order(request)))
    ahead = {request.conversation: request for request in turns}
    for wave in (ahead.values(), (turn for turn in turns if turn is not ahead[turn.conversation])):
        for request in wave:
            rounds.start(analyse_request(request, histories), request.length)
        rounds.finish()
    return rounds.results
