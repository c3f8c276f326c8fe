"""Compares a request with the producers of its failing blocks."""

import re
from collections.abc import Iterable
from itertools import chain
from typing import NamedTuple

from msgspec.structs import replace

from prefixwatch.core.exchange import Exchange
from prefixwatch.core.findings import PREFIX_MISMATCH, Change
from prefixwatch.core.fingerprints.records import Kind
from prefixwatch.processors.analysis.binding.verdicts import Verdict
from prefixwatch.processors.analysis.diff.changes import (
    SHORTENINGS,
    block_changes,
    merge,
    path_order,
)
from prefixwatch.processors.analysis.lookup.history import History
from prefixwatch.processors.analysis.lookup.links import Links, Step
from prefixwatch.processors.analysis.lookup.origins import produced_history

_INDEX = re.compile(r"\.\d+")
_PARTS_OF_A_CALL = {
    "tool_results_rewritten": "the result of ",
    "tool_use_rewritten": "the call of ",
}

_Views = dict[int, list[Change]]
"""For some failing blocks, by position, what has changed since each was produced."""


class Trace(NamedTuple):
    link: int
    """Of the first failing block, which names the incident."""
    producer: Exchange | None
    """Of the block whose comparison gave `first`."""
    compared: bool
    first: Change | None
    """The change to name as the cause."""
    edits: list[Change]
    """Every change that any of the comparisons showed."""


def trace(verdict: Verdict, request: History | None, appends: bool, links: Links) -> Step[Trace]:
    """`appends` says that the request changed nothing of the turn before it."""
    first = request.thinking_at(verdict.paths[0]) if request else None
    link = request.links[first] if request and first is not None else links.exchange.failing_link
    if not request:
        return Trace(link, (yield from links.producer(link)), False, None, [])
    last = request.thinking_at(verdict.paths[-1])
    views = yield from _views(verdict, request, (first, last), links)
    edits = {edit.path: edit for edit in merge(chain.from_iterable(views.values()))}
    firsts = {at: edits[view[0].path] for at, view in views.items() if view}
    if first not in firsts:
        producer = yield from links.producer(link)
        return Trace(link, producer, first in views, None, list(edits.values()))
    blamed = first
    edited_now = verdict.reason == PREFIX_MISMATCH and verdict.outcome != "rejected" and not appends
    if (
        edited_now
        and last in firsts
        and _is_another_fault(firsts[first], firsts[last], views[last])
    ):
        blamed = last
    change = yield from with_tool_named(firsts[blamed], request, links)
    producer = yield from links.producer(request.links[blamed])
    return Trace(link, producer, True, change, list((edits | {change.path: change}).values()))


def with_tool_named(change: Change, request: History, links: Links) -> Step[Change]:
    """For a tool's result or call, adds the tool's name, which the call's own span recorded."""
    if change.cause not in _PARTS_OF_A_CALL:
        return change
    is_call = change.cause == "tool_use_rewritten"
    message = path_order(change.path)[1] - (not is_call)
    if not 0 <= message <= request.layout.message(len(request.blocks) - 1):
        return change
    span = request.layout.span(message)
    has_call = Kind.TOOL_USE in request.blocks.kinds[span.start : span.stop]
    author = (yield from links.author(request, message)) if has_call else None
    if not (author and author.called_tools):
        return change
    # A result does not say which of several parallel calls it answers.
    names = tuple(dict.fromkeys(author.called_tools.split(",")))
    subject = _PARTS_OF_A_CALL[change.cause] + " or ".join(f"`{name}`" for name in names)
    return replace(change, detail=f"{subject}, {change.detail}", tools=names)


def _is_another_fault(old: Change, new: Change, since: list[Change]) -> bool:
    """Whether a conversation that `old` had broken has a new edit, of another cause or place.

    `since` has the changes since the last failing block was produced. If `old` is not among them,
    it was made on an earlier turn, and has been named there.
    """
    same = (old.cause, _INDEX.sub("", old.path)) == (new.cause, _INDEX.sub("", new.path))
    same |= {old.cause, new.cause} <= SHORTENINGS  # One summarizer or window can cause all three.
    return not same and all(change.path != old.path for change in since)


def _views(
    verdict: Verdict, request: History, ends: Iterable[int | None], links: Links
) -> Step[_Views]:
    """The first failing block shows only the edits before it, so the last is compared too."""
    views = yield from _compare(
        request, [at for at in dict.fromkeys(ends) if at is not None], links
    )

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


def _compare(request: History, positions: list[int], links: Links) -> Step[_Views]:
    wanted = {at: request.links[at] for at in positions}
    producers = yield from links.producers(set(wanted.values()) - {0})
    views = {}
    for at, link in wanted.items():
        if link in producers and (
            produced := (yield from produced_history(request, producers[link], links))
        ):
            views[at] = block_changes(produced, request, at)
    return views
