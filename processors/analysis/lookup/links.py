"""Follows links from a request to the exchanges that it builds on.

A step that needs other exchanges is a generator: it yields a Lookup and is sent what the pool has.
That lets the driver serve a whole batch of requests with a few queries.
"""

from collections.abc import Collection, Generator, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from prefixwatch.core.exchange import Exchange, order
from prefixwatch.core.fingerprints.records import (
    bound_content,
    digest63,
    message_links,
    text_link,
)
from prefixwatch.processors.analysis.lookup.history import Histories, History, comparable
from prefixwatch.processors.analysis.lookup.pool import MAX_MATCHES, By
from prefixwatch.processors.analysis.lookup.text_links import is_same_chat, last_text_link


class Lookup(NamedTuple):
    by: By
    values: Collection[int]
    outline: bool = False


T = TypeVar("T")
Step = Generator[Lookup, Mapping[int, Sequence[Exchange]], T]
"""What it is sent may also hold the answers to other steps' lookups."""


def imported_trace_id(key: int) -> str:
    """A capture has no trace id, so `import` gives it this one, which also marks it as imported."""
    return f"{key:032x}"


def is_live(exchange: Exchange) -> bool:
    return exchange.trace_id != imported_trace_id(exchange.key)


class Links:
    """Looks things up for one request, and notes which later arrivals could change the answer."""

    def __init__(self, exchange: Exchange, histories: Histories | None = None) -> None:
        """Requests analysed together share `histories`, as an incident's turns share producers."""
        self.exchange = exchange
        self.awaits: set[tuple[By, int]] = set()
        self.histories = histories or Histories()

    def producers(self, links: Collection[int], outline: bool = False) -> Step[dict[int, Exchange]]:
        """The one exchange whose reply has each link. An ambiguous link is no link."""
        found = yield Lookup(By.REPLY, links, outline)
        producers = {}
        for link in links:
            requests = self._requests(found.get(link, ()))
            if len(requests) == 1:
                producers[link] = requests[0]
            if len(requests) != 1 or not self._is_final(requests[0]):
                self.awaits.add((By.REPLY, link))
        return producers

    def producer(self, link: int, outline: bool = False) -> Step[Exchange | None]:
        return (yield from self.producers([link], outline)).get(link) if link else None

    def predecessor(self) -> Step[Exchange | None]:
        """The earlier exchange whose reply this request continues."""
        exchange, link = self.exchange, self.exchange.previous_link
        if not link:
            return None
        matches = yield from self._replies(link)
        # Plain chat links by all the messages so far, so an edit leaves only the reply's own text.
        if not matches and (link := last_text_link(exchange)):
            matches = yield from self._replies(link)
            if not all(is_same_chat(match, exchange) for match in self._requests(matches)):
                return None
        requests = self._requests(matches)
        if len(requests) > 1:
            requests = [
                request
                for request in requests
                if (request.full_digest, request.model) == (exchange.prefix_digest, exchange.model)
            ]
        return requests[0] if len(requests) == 1 and requests[0].key != exchange.key else None

    def author(self, history: History, message: int) -> Step[Exchange | None]:
        """An outline of the exchange that wrote a message, found without using its thinking."""
        span = history.layout.span(message)
        blocks = list(history.blocks.between(span.start, span.stop))
        link = (
            message_links(blocks)[1]
            or text_link(blocks)
            or digest63(bound_content(history.blocks.between(0, span.stop)))
        )
        return (yield from self.producer(link, outline=True))

    def carried_earlier(self, predecessor: Exchange, thinking: Collection[int]) -> Step[bool]:
        """Whether an earlier request continued the reply with its thinking, or in its thread."""
        links = predecessor.reply_links
        found = yield Lookup(By.PREVIOUS, links, outline=True)
        if any(
            order(other) < order(self.exchange) and other.key != self.exchange.key
            for link in links
            for other in found.get(link, ())
            if link in thinking or other.continues_thread
        ):
            return True
        self.awaits.update((By.PREVIOUS, link) for link in links)
        return False

    def thread(self, exchange: Exchange, hints: Collection[int]) -> Step[list[Exchange] | None]:
        """The turns that it continues, from the one that created the thread, if all are seen.

        `hints` are links that the thread's replies probably have, to fetch them all at once.
        """
        if not exchange.continues_thread:
            return []
        found = yield Lookup(By.REPLY, hints)
        known = _by_reply_link(
            request for link in hints for request in self._requests(found.get(link, ()))
        )
        turns: dict[int, Exchange] = {}
        turn = exchange
        while turn.continues_thread:
            link = turn.previous_link
            if link not in known:
                known |= yield from self.producers([link])
            if link in turns or link not in known:
                return None
            turn = turns[link] = known[link]
            if not (turn.intact and comparable(turn, exchange)):
                return None
        return list(reversed(turns.values()))

    def unthreaded(self, exchange: Exchange, hints: Collection[int] = ()) -> Step[Exchange | None]:
        """The exchange with the history that a server-side thread holds for it, if all is seen."""
        if not exchange.continues_thread:
            return exchange
        if not (turns := (yield from self.thread(exchange, hints))):
            return None
        turn = turns[0]
        messages = (
            "".join([earlier.messages + earlier.reply for earlier in turns]) + exchange.messages
        )
        return replace(
            exchange,
            continues_thread=False,
            tools=turn.tools,
            tool_names=turn.tool_names,
            system=turn.system,
            system_lines=turn.system_lines,
            billing_line=turn.billing_line,
            messages=messages,
            length=sum(map(len, (turn.tools, turn.system, messages, exchange.reply))),
        )

    def _replies(self, link: int) -> Step[Sequence[Exchange]]:
        # Awaited even when found: a second "OK" to the same opening makes the link ambiguous.
        self.awaits.add((By.REPLY, link))
        return (yield Lookup(By.REPLY, [link])).get(link, ())

    def _requests(self, matches: Sequence[Exchange]) -> Sequence[Exchange]:
        """One sighting of each request: the one most like our own."""
        if len(matches) <= 1:
            return matches
        if len(matches) > MAX_MATCHES:
            return ()
        real = [match for match in matches if match.operation != "stand_in"]
        if not real:
            return [min(matches, key=order)]
        real.sort(key=lambda match: (self._is_final(match), is_live(match), order(match)))
        return list({match.key: match for match in real}.values())

    def _is_final(self, producer: Exchange) -> bool:
        """False if a better sighting of the producer may yet arrive."""
        return (
            producer.operation != "stand_in"
            and producer.behind_gateway == self.exchange.behind_gateway
            and comparable(producer, self.exchange)
        )


def _by_reply_link(exchanges: Iterable[Exchange]) -> dict[int, Exchange]:
    return {link: exchange for exchange in exchanges for link in exchange.reply_links}
