"""Replays each day of each service against the cache's rules, and stores what could be saved.

A day is replayed whole whenever its usage or its misses have changed, so doing it twice changes
nothing, and requests that came late, were priced again or were stored by 0.2.0 need no other path.
A replay that had to look at other services' requests is also repeated when their usage changes.
"""

import logging
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import date
from typing import Any, NamedTuple

from msgspec.structs import replace

from prefixwatch.core.dimensions import COARSE, LABELS
from prefixwatch.core.exchange import Exchange
from prefixwatch.processors.analysis.cache import sampling
from prefixwatch.processors.analysis.cache.cells import Cell, Sums, total
from prefixwatch.processors.analysis.cache.opportunities import (
    Missed,
    Sample,
    earlier_turns,
    replay_deploy,
)
from prefixwatch.processors.analysis.cache.outside import Later
from prefixwatch.processors.analysis.gateway import caller_of, counted
from prefixwatch.processors.analysis.lookup.pool import By
from prefixwatch.processors.pipeline.rollup import BUCKET_SECONDS
from prefixwatch.processors.store.database import DATABASE_ERRORS, Database, chunks, integers
from prefixwatch.processors.store.findings import timestamp
from prefixwatch.processors.store.pool import StoredPool

REVISION = 2
"""Raise it when the replay's results change, so that stored days are replayed again."""

# A day that is still growing is replayed less often the larger it is.
_REST_SECONDS_A_REQUEST, _LONGEST_REST_SECONDS = 0.01, 300
_SAMPLED_BUCKET_SECONDS = 3600
_DEPLOY = ", ".join(COARSE)
_FINE = [*(name for name in LABELS if name not in COARSE), "conversation", "conversation_id"]
_NESTED = [name for name in (*COARSE, *_FINE) if name != "service"]

log = logging.getLogger(__name__)

Row = dict[str, Any]


class _Due(NamedTuple):
    """One day of one service, whose stored replay is out of date."""

    day: date
    service: str
    inputs: str
    wider_inputs: str
    """These also change with the other services' usage on that day."""
    requests: int
    deploys: int
    """Of all services, on that day."""
    age: float
    """Seconds since it was last replayed."""
    watched_requests: int
    """Its own or, if only other services have changed, those of all."""

    @property
    def has_rested(self) -> bool:
        rest = self.watched_requests * _REST_SECONDS_A_REQUEST
        return self.age >= min(rest, _LONGEST_REST_SECONDS)


class _Lookout:
    """Finds the requests that continue one service's replies of one day."""

    def __init__(self, database: Database, day: date) -> None:
        self._database, self._day = database, day
        self.was_asked = False

    def __call__(self, replies: Collection[int]) -> Later:
        self.was_asked = True
        [(end,)] = self._database.tuples(
            f"SELECT toUInt32(max(time)) FROM usage_rollup WHERE {_during(self._day)}"
        )
        found = StoredPool(self._database).fetch(By.PREVIOUS, replies, outline=True)
        return Later([each for sightings in found.values() for each in sightings], end)


class Replays:
    """Several processors may each run one. They would only repeat some of each other's work."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._settled: dict[date, int] = {}

    def catch_up(self, seconds: float, patient: bool = False) -> bool:
        """Works for about this long, and says if more is due. Raises DATABASE_ERRORS.

        `patient` leaves alone a day that was replayed a moment ago, as a background task should.
        """
        deadline = time.monotonic() + seconds
        changed = {day: mark for day, mark in self._marks() if self._settled.get(day) != mark}
        outdated = self._outdated(list(changed)) if changed else []
        unsettled = {due.day for due in outdated}
        self._settled |= {day: mark for day, mark in changed.items() if day not in unsettled}
        days: dict[date, list[_Due]] = defaultdict(list)
        # The longest wait goes first, and then the newest day.
        for due in sorted(outdated, key=lambda due: (due.age, due.day), reverse=True):
            if due.has_rested or not patient:
                days[due.day].append(due)
        batches = [batch for dues in days.values() for batch in _batches(dues)]
        for done, batch in enumerate(batches):
            if done and time.monotonic() > deadline:
                return True
            self._replay(batch)
        return False

    def _marks(self) -> Sequence[Sequence[Any]]:
        """For each day, a number that changes with any write to it. It is quick to work out."""
        return self._database.tuples("""
            SELECT day, sum(cityHash64(as_of)) FROM (
                SELECT toDate(time) AS day, as_of FROM usage_buckets WHERE by_label = 0
                UNION ALL SELECT toDate(time), as_of FROM findings WHERE type = 'cache_miss'
                UNION ALL SELECT day, as_of FROM replays WHERE by_label = 0
            ) GROUP BY day
        """)

    def _outdated(self, days: list[date]) -> list[_Due]:
        within = " OR ".join(map(_during, days)) if len(days) < 10 else "true"
        rows = self._database.tuples(f"""
            SELECT day, service, sum(n), sum(deploys),
                concat('{REVISION} ', toString((sum(n), round(sum(usd), 6), sum(missed)))),
                max(stored), max(replayed)
            FROM (
                SELECT toDate(time) AS day, service, sum(requests) AS n,
                    uniqExact({_DEPLOY}) AS deploys, sum(cost_usd) AS usd, toUInt64(0) AS missed,
                    '' AS stored, toInt64(0) AS replayed
                FROM usage_rollup WHERE {within} GROUP BY day, service
                UNION ALL
                SELECT toDate(time) AS day, service, 0, 0, 0,
                    sum(cityHash64(cause, missed_tokens, ifNull(wasted_usd, 0))), '', 0
                FROM cache_misses WHERE {within} GROUP BY day, service
                UNION ALL
                SELECT day, service, 0, 0, 0, 0, inputs, toUnixTimestamp64Micro(as_of)
                FROM replays FINAL WHERE by_label = 0
            )
            WHERE toUInt16(day) IN {integers((day - date(1970, 1, 1)).days for day in days)}
            GROUP BY day, service
        """)
        deploys: dict[date, int] = defaultdict(int)
        requests: dict[date, int] = defaultdict(int)
        for day, _, n, count, *_ in rows:
            deploys[day] += count
            requests[day] += n
        now, never = self._database.now(), 2 * _LONGEST_REST_SECONDS
        outdated = []
        for day, service, n, _, inputs, stored, at in rows:
            if stored not in (inputs, wider := f"{inputs} of {requests[day]}"):
                # A day never replayed counts as having waited a while, so it neither starves nor
                # blocks the others.
                age = (now - at) / 1e6 if at else never
                watched = requests[day] if stored.startswith(inputs) else n
                outdated.append(_Due(day, service, inputs, wider, n, deploys[day], age, watched))
        return outdated

    def _replay(self, batch: list[_Due]) -> None:
        """They are all of one day."""
        as_of = timestamp(self._database.now())
        cells: dict[str, list[tuple[Cell, Row]]] = defaultdict(list)
        lookouts = {due.service: _Lookout(self._database, due.day) for due in batch}
        for sample, usage in self._samples(batch, lookouts):
            is_whole = not sample.moments
            for cell in _replayed(sample):
                row = usage[cell.key]
                row["step"] = BUCKET_SECONDS if is_whole else _SAMPLED_BUCKET_SECONDS
                cells[cell.service].append((cell, row))
        self._database.insert(
            "replays",
            [
                {"by_label": level, "day": due.day, "service": due.service, "as_of": as_of}
                | {"inputs": due.wider_inputs if lookouts[due.service].was_asked else due.inputs}
                | {**_columns(cells[due.service], labels)}
                for due in batch
                for level, labels in enumerate((COARSE, [*COARSE, *_FINE]))
            ],
        )

    def _samples(
        self, batch: list[_Due], lookouts: Mapping[str, _Lookout]
    ) -> Iterator[tuple[Sample, dict[int, Row]]]:
        """Of each deploy, with its requests' rows of `usage` by key."""
        database, during = self._database, _during(batch[0].day)
        services = [due.service for due in batch]
        where = f"{during} AND has({{services:Array(String)}}, service)"
        enough = sampling.requests_for_each(batch[0].deploys)
        deploys = database.tuples(
            f"""
            SELECT ({_DEPLOY}), sum(turns), sum(tokens),
                groupArraySorted({enough})((conversation, turns))
            FROM (
                SELECT {_DEPLOY}, conversation, count() AS turns, sum(input_tokens
                    + cache_read_tokens + cache_write_5m_tokens + cache_write_1h_tokens) AS tokens
                FROM requests WHERE {where} GROUP BY ALL
            ) GROUP BY {_DEPLOY}
            """,
            services=services,
        )
        chosen = {tuple(name): set(sampling.choose(turns, enough)) for name, _, _, turns in deploys}
        usage: dict[tuple[str, ...], dict[int, Row]] = defaultdict(dict)
        for chunk in chunks({each for ids in chosen.values() for each in ids}):
            for row in database.rows(
                f"""SELECT key, toUInt32(time) AS second, {_DEPLOY}, {", ".join(_FINE)}
                FROM requests WHERE {where} AND conversation IN {integers(chunk)}""",
                services=services,
            ):
                deploy = tuple(row[name] for name in COARSE)
                if row["conversation"] in chosen.get(deploy, ()):
                    usage[deploy][row["key"]] = row | {"tags": tuple(row["tags"])}
        misses = {
            key: Missed(*miss)
            for chunk in chunks(key for rows in usage.values() for key in rows)
            for key, *miss in database.tuples(f"""
                SELECT key, cause, missed_tokens, wasted_usd FROM cache_misses
                WHERE key IN {integers(chunk)}
            """)
        }
        for name, requests, tokens, _ in deploys:
            rows, pool = usage[tuple(name)], StoredPool(database)
            found = pool.fetch(By.KEY, rows, outline=False)
            exchanges = [_as_counted(sightings, rows[key]) for key, sightings in found.items()]
            earlier = earlier_turns(exchanges)
            elsewhere = {e.previous_link for e in exchanges} - earlier.keys() - {0}
            producers = pool.fetch(By.REPLY, elsewhere, outline=True).values()
            earlier = earlier_turns(e for matches in producers for e in matches) | earlier
            moments = self._moments(batch[0].day, name) if len(rows) < requests else {}
            lookout = lookouts[name[COARSE.index("service")]]
            yield Sample(exchanges, misses, earlier, tokens, moments, lookout), rows

    def _moments(self, day: date, deploy: Sequence[str]) -> dict[int, int]:
        same = " AND ".join(f"{name} = {{{name}:String}}" for name in COARSE)
        rows = self._database.tuples(
            f"""
            SELECT toUInt32(time) - toUInt32(time) % {sampling.MOMENT_SECONDS} AS moment,
                uniqExactIf(conversation, input_tokens > 0 AND cache_read_tokens = 0)
            FROM requests WHERE {_during(day)} AND {same} GROUP BY moment
            """,
            **dict(zip(COARSE, deploy, strict=True)),
        )
        return {row[0]: row[1] for row in rows}


def _replayed(sample: Sample) -> list[Cell]:
    """A deploy whose spans make no sense must not hold up the others. Reports show it as unread."""
    try:
        return replay_deploy(sample)
    except DATABASE_ERRORS:
        raise
    except Exception:
        log.exception("Cannot replay the cache of the service %r", sample.exchanges[0].service)
        return []


def _batches(dues: list[_Due]) -> Iterator[list[_Due]]:
    """Small services share their queries. A large one goes alone, so that no step takes long."""
    batch: list[_Due] = []
    for due in dues:
        if batch and sum(each.requests for each in [*batch, due]) > sampling.SAMPLE_REQUESTS:
            yield batch
            batch = []
        batch.append(due)
    yield batch


def _during(day: date) -> str:
    start = f"toDateTime('{day}', 'UTC')"
    return f"(time >= {start} AND time < {start} + 86400)"


def _as_counted(sightings: Sequence[Exchange], usage: Row) -> Exchange:
    """The sighting nearest the API, under its caller's labels."""
    kept = counted(sightings)
    call_site = (caller_of(sightings) or kept).call_site
    return replace(kept, call_site=call_site, **{name: usage[name] for name in COARSE})


def _columns(cells: list[tuple[Cell, Row]], labels: Sequence[str]) -> Mapping[str, list[Any]]:
    """The nested columns of a row of `replays`, with the cells summed by time and these labels."""
    groups: dict[object, list[tuple[Cell, Row]]] = defaultdict(list)
    for cell, row in cells:
        period = row["second"] // row["step"]
        groups[period, cell.call_site, cell.kind, cell.fix, *map(row.get, labels)].append(
            (cell, row)
        )
    columns: dict[str, list[Any]] = defaultdict(list)
    for members in groups.values():
        cell, row = max(members, key=lambda member: member[0].sums.saving_usd)
        values: Row = {name: row[name] if name in labels else _blank(row[name]) for name in _NESTED}
        values["time"] = min(row["second"] for _, row in members) // BUCKET_SECONDS * BUCKET_SECONDS
        for name in ("call_site", "kind", "detail", "fix", "request_id"):
            values[name] = getattr(cell, name)
        values |= zip(Sums._fields, map(float, total(c.sums for c, _ in members)), strict=True)
        for name, value in values.items():
            columns[f"cells.{name}"].append(value)
    return columns


def _blank(value: object) -> object:
    return type(value)()
