"""Compares a request with the producers of its failing blocks."""

from collections.abc import Iterable
from itertools import filterfalse
from typing import NamedTuple

from prefixwatch.core.exchange import Exchange
from prefixwatch.core.findings import Change
from prefixwatch.processors.analysis.binding.verdicts import Verdict, reported
from prefixwatch.processors.analysis.diff.changes import block_changes, merge
from prefixwatch.processors.analysis.lookup.history import History
from prefixwatch.processors.analysis.lookup.links import Links, Step
from prefixwatch.processors.analysis.lookup.origins import produced_history


class Trace(NamedTuple):
    """`edits` covers every block that was compared. The rest is about the first failing block."""

    link: int
    producer: Exchange | None
    compared: bool
    first: Change | None
    edits: list[Change]


def trace(
    verdict: Verdict, request: History | None, predecessor: Exchange | None, links: Links
) -> Step[Trace]:
    first = request.thinking_at(verdict.paths[0]) if request else None
    link = request.links[first] if request and first is not None else links.exchange.failing_link
    views = (yield from _views(verdict, request, predecessor, links)) if request else {}
    producer = (yield from links.producers([link])).get(link) if link else None
    edits = merge(change for view in views.values() for change in view)
    own = views.get(first) if first is not None else None
    change = next(edit for edit in edits if edit.path == own[0].path) if own else None
    return Trace(link, producer, own is not None, change, edits)


def _views(
    verdict: Verdict, request: History, predecessor: Exchange | None, links: Links
) -> Step[dict[int, list[Change]]]:
    """For a few of the failing blocks, by position, what has changed since each was produced.

    The first block shows only edits that lie before it, so later blocks are compared as well.
    """
    earlier = reported(predecessor) if predecessor else []
    failed_before = set().union(*(old.paths for old in earlier if old.reason == verdict.reason))
    newly = next(filterfalse(failed_before.__contains__, verdict.paths), verdict.paths[0])
    chosen = _positions(request, dict.fromkeys([verdict.paths[0], newly, verdict.paths[-1]]))
    views = yield from _compare(request, chosen, links)

    # Messages that look inserted may have been moved up, which only their own producers show.
    inserted = {c.path for view in views.values() for c in view if c.cause == "messages_inserted"}
    if not inserted:
        return views
    failing = _positions(request, verdict.paths)
    witnesses = {
        next(
            (p for p in failing if request.layout.message(p) >= int(path.split(".")[1])), failing[0]
        )
        for path in inserted
    }
    return views | (yield from _compare(request, sorted(witnesses - set(views)), links))


def _positions(request: History, paths: Iterable[str]) -> list[int]:
    return [at for at in map(request.thinking_at, paths) if at is not None]


def _compare(request: History, positions: list[int], links: Links) -> Step[dict[int, list[Change]]]:
    wanted = {at: request.links[at] for at in positions}
    producers = yield from links.producers(set(wanted.values()) - {0})
    views = {}
    for at, link in wanted.items():
        if link in producers and (
            produced := (yield from produced_history(request, producers[link], links))
        ):
            views[at] = block_changes(produced, request, at)
    return views
