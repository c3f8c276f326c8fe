"""The analysis's view of the stored exchanges."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple, get_origin

import msgspec

from prefixwatch.core.exchange import PROMPT_FIELDS, Exchange
from prefixwatch.processors.analysis.lookup.pool import MAX_MATCHES, By
from prefixwatch.processors.store.database import Database, chunks, integers

_FIELDS = msgspec.structs.fields(Exchange)
_TUPLES = {field.name for field in _FIELDS if get_origin(field.type) is tuple}
_READ_AS = {
    name: f"if(empty({name}), '', lower(hex({name})))" for name in ("trace_id", "span_id")
} | {
    # Each turn of an incident repeats these, so Python should make each distinct one once.
    name: f"CAST({name} AS Array(LowCardinality(String)))"
    for name in ("transformation_types", "transformation_reasons", "transformation_paths")
}


class Location(NamedTuple):
    """Where a sighting is in `exchanges`."""

    reported: int
    conversation: int
    time: int
    sighting: int


class Memory:
    """The exchanges that have been read. They never change, so pools can share them."""

    def __init__(self) -> None:
        self.whole: dict[Location, Exchange] = {}
        self.outlines: dict[Location, Exchange] = {}
        self.sightings: dict[tuple[int, str], int] = {}
        self.size = 0
        """About how many bytes they take."""

    def add(self, location: Location, exchange: Exchange, outline: bool) -> None:
        self.sightings[exchange.key, exchange.span_id] = location.sighting
        self.outlines[location] = exchange
        if not outline:
            self.whole[location] = exchange
        self.size += 4000 + len(exchange.messages) + 32 * len(exchange.transformation_paths)


class StoredPool:
    """It remembers what each lookup found, so use one for a batch and let it go."""

    def __init__(self, database: Database, memory: Memory | None = None) -> None:
        self._database, self._memory = database, memory or Memory()
        self._located: dict[By, dict[int, list[Location]]] = defaultdict(dict)
        self._found: dict[tuple[By, bool], dict[int, list[Exchange]]] = defaultdict(dict)
        self._days: set[int] = set()
        self.seen: dict[tuple[By, int], int] = {}
        """How many sightings each lookup found, the first time it was made."""

    def fetch(
        self, by: By, values: Collection[int], outline: bool
    ) -> Mapping[int, Sequence[Exchange]]:
        found = self._found[by, outline]
        if unasked := [value for value in values if value not in found]:
            found.update(self._look_up(by, unasked, outline))
        return {value: sightings for value in values if (sightings := found[value])}

    def in_stored_order(self, keys: Collection[int]) -> list[int]:
        self._locate(By.KEY, list(keys))
        return sorted(keys, key=self._located[By.KEY].__getitem__)

    def sighting(self, exchange: Exchange) -> int:
        """The `sighting` column of an exchange that this pool has returned."""
        return self._memory.sightings[exchange.key, exchange.span_id]

    def began(self, exchange: Exchange) -> int:
        """When a request began, in microseconds, or else when it first arrived.

        The second holds if its span has no time, or one that was too far ahead to be stored.
        """
        locations = self._located[By.KEY].get(exchange.key, ())
        sighting = self._memory.sightings.get((exchange.key, exchange.span_id))
        first = min((at.time for at in locations if at.sighting == sighting), default=None)
        own = exchange.time_ns // 1000
        return own if first in (None, own // 10**6) else first * 10**6

    def look_again(self) -> None:
        """Makes later lookups see what has been stored since."""
        self._located.clear()
        self._found.clear()

    def _look_up(self, by: By, values: list[int], outline: bool) -> dict[int, list[Exchange]]:
        located = self._located[by]
        self._locate(by, [value for value in values if value not in located])
        known = self._memory.outlines if outline else self._memory.whole
        missing = {at for value in values for at in located[value] if at not in known}
        for chunk in chunks(missing, 4000):
            self._read(chunk, outline)
        found = {}
        for value in values:
            # A link can be visible a moment before its exchange is.
            sightings = {at.sighting: each for at in located[value] if (each := known.get(at))}
            found[value] = list(sightings.values())
            self.seen.setdefault((by, value), len(sightings))
        return found

    def _locate(self, by: By, values: Sequence[int]) -> None:
        located = self._located[by]
        located.update({value: [] for value in values})
        # Few replies are shared, so the slower query that limits their sightings is rarely needed.
        limit = f"LIMIT {MAX_MATCHES + 1} BY value" if by == By.REPLY else ""
        for chunk in chunks(values):
            for value, *where, day in self._database.tuples(f"""
                SELECT value, toUInt8(reported), conversation, toUInt32(time), sighting,
                    toUInt16(day)
                FROM links WHERE kind = {by.value} AND value IN {integers(chunk)} {limit}
            """):
                located[value].append(Location._make(where))
                self._days.add(day)
        if by == By.REPLY:
            self._locate_shared([value for value in values if len(located[value]) > MAX_MATCHES])

    def _locate_shared(self, replies: list[int]) -> None:
        """Finds the earliest sightings of replies that have many rows, which may be redeliveries.

        Each import of a rotating log can add a stand-in for the same reply, and those must not make
        it look ambiguous. They have no digest and no usage, so they get a lower limit.
        """
        located = self._located[By.REPLY]
        located.update({reply: [] for reply in replies})
        blanks: Counter[int] = Counter()
        for chunk in chunks(replies):
            for reply, sighting, *where, times, days, blank in self._database.tuples(f"""
                SELECT value, sighting, toUInt8(reported), conversation,
                    groupUniqArray(toUInt32(time)), groupUniqArray(toUInt16(day)),
                    max(full_digest + cached_tokens) = 0 AS blank
                FROM links WHERE kind = {By.REPLY.value} AND value IN {integers(chunk)}
                GROUP BY value, sighting, reported, conversation
                ORDER BY min(time) LIMIT {MAX_MATCHES + 1} BY value, blank
            """):
                blanks[reply] += blank
                if not blank or blanks[reply] <= MAX_MATCHES // 2:
                    located[reply] += [Location._make((*where, time, sighting)) for time in times]
                    self._days.update(days)

    def _read(self, wanted: Sequence[Location], outline: bool) -> None:
        names = [field.name for field in _FIELDS if not (outline and field.name in PROMPT_FIELDS)]
        granules = ",".join({f"({at.reported},{at.conversation},{at.time})" for at in wanted})
        rows = self._database.tuples(f"""
            SELECT toUInt8(reported), toUInt32(time), sighting,
                {", ".join(_READ_AS.get(name, name) for name in names)}
            FROM exchanges
            PREWHERE (reported, conversation, time) IN ({granules})
                AND sighting IN {integers(at.sighting for at in wanted)}
            WHERE toDate(received) IN {integers(self._days)}
                AND time IN {integers({at.time for at in wanted})}
        """)
        for reported, time, sighting, *values in rows:
            fields = dict(zip(names, values, strict=True))
            for name in _TUPLES:
                fields[name] = tuple(fields[name])
            exchange = Exchange(**fields)
            location = Location(reported, exchange.conversation, time, sighting)
            self._memory.add(location, exchange, outline)
