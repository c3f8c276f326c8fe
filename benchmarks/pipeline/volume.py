"""Fills a database with millions of simulated requests, from 40 services over 30 days.

Some are sent through the pipeline: healthy conversations of ten turns, a few that break, and a
fleet with over 320 problems. The rest are copies of those, and of their findings, made in SQL with
other ids, earlier times and older versions. Each day is written as one part, which is what
ClickHouse merges a day into an hour after it ends.
"""

import random
import time
from collections.abc import Iterator

from msgspec.structs import replace

from benchmarks.pipeline.timing import wait_for_merges
from benchmarks.pipeline.traffic import Conversation, template_exchange
from prefixwatch.core.exchange import Exchange
from prefixwatch.core.fingerprints.records import link_id
from prefixwatch.processors.pipeline.conversations import sum_conversations
from prefixwatch.processors.pipeline.processor import Pipeline
from prefixwatch.processors.pipeline.replays import Replays
from prefixwatch.processors.pipeline.rollup import roll_up
from prefixwatch.processors.store.database import Database, chunks
from prefixwatch.processors.store.window import Window
from tests.support.spans import otlp
from tests.support.troubled_fleet import SERVICES, Fleet

ORIGINALS = 50_000
TURNS, TURN_SECONDS = 10, 10
BROKEN, IN_STAGING, TENANTS = 0.005, 0.1, 500
PERIOD_SECONDS, DEPLOY_SECONDS = 29 * 86400, 3 * 86400
_TABLES = ("exchanges", "findings", "awaits")
_ONE_PART = """
    SETTINGS optimize_on_insert = 0, deduplicate_insert = 'disable', max_threads = 1,
        min_insert_block_size_bytes = 4000000000
"""


def fill(database: Database, requests: int, period_seconds: int = PERIOD_SECONDS) -> None:
    copies = max(requests // ORIGINALS - 1, 0)
    step = period_seconds // (copies + 1)
    with Pipeline(database) as pipeline:
        for batch in chunks(_originals(step)):
            pipeline.store([otlp(batch)])
    for table in _TABLES:
        database.command(
            f"CREATE TABLE original_{table} ENGINE = Memory AS SELECT * FROM {table} FINAL"
        )
    _copy(database, copies, step)
    for table in _TABLES:
        database.command(f"DROP TABLE original_{table} SYNC")
    roll_up(database, Window(None, 0, database.now()))
    catch_up(database)


def catch_up(database: Database) -> None:
    """Finishes the background work, so that none of it runs while something is timed."""
    while sum_conversations(database, quiet_seconds=0):
        pass
    while Replays(database).catch_up(seconds=3600):
        pass
    wait_for_merges(database)


def _originals(seconds: int) -> Iterator[Exchange]:
    """The conversations begin evenly over this long, so that copies leave no gap."""
    fleet = Fleet()
    fleet.eight_problems_each()
    fleet.bad_deploy()
    yield from fleet.exchanges
    rng, template = random.Random(3), template_exchange()
    left, now = ORIGINALS - len(fleet.exchanges), time.time()
    for number in range(0, left, TURNS):
        conversation, at = Conversation(rng, template, rng.random() < BROKEN), rng.randrange(40)
        labels = {
            "service": SERVICES[at],
            "environment": "staging" if rng.random() < IN_STAGING else "production",
            "version": f"2.{at}",
            "tenant": f"tenant-{rng.randrange(TENANTS)}",
            "conversation_id": f"chat-{number}",
            "call_site": "bot/agent.py:39 in Agent.turn",
        }
        began = now - TURNS * TURN_SECONDS - rng.uniform(0, seconds)
        for turn in range(min(TURNS, left - number)):
            exchange = conversation.advance(round((began + turn * TURN_SECONDS) * 1e9))
            yield replace(exchange, key=link_id(exchange.request_id), **labels)


def _copy(database: Database, copies: int, step: int) -> None:
    """Copy number `copy` lies that many steps before the originals."""

    def salted(*columns: str) -> str:
        return ", ".join(f"if({c} = 0, 0, bitXor({c}, {salt})) AS {c}" for c in columns)

    def earlier(*columns: str) -> str:
        return ", ".join(
            f"o.{column} - toIntervalSecond({shift}) AS {column}" for column in columns
        )

    def older(column: str) -> str:
        deploy = f"intDiv({shift}, {DEPLOY_SECONDS})"
        same = f"{deploy} = 0 OR {column} = ''"
        return f"if({same}, {column}, concat({column}, '-', toString({deploy}))) AS {column}"

    salt, shift = "toInt64(bitShiftRight(intHash64(copy), 1))", f"copy * {step}"
    every_copy = f"range(1, {copies + 1})"
    names = f"""
        concat('req_01', left(hex(sipHash128(request_id, copy)), 22)) AS request_id,
        concat(conversation_id, '-', toString(copy)) AS conversation_id, {older("version")}
    """
    days = database.tuples(f"""
        SELECT DISTINCT toDate(time - {shift}) AS day
        FROM (SELECT DISTINCT time FROM original_exchanges) ARRAY JOIN {every_copy} AS copy
        ORDER BY day
    """)
    for (day,) in days:
        start = f"toUInt32(toDateTime('{day}', 'UTC'))"
        database.command(f"""
            INSERT INTO exchanges SELECT * EXCEPT copy REPLACE (
                {salted("key", "previous_link", "conversation")}, {earlier("time")}, {names},
                toDateTime64(o.time - toIntervalSecond({shift}), 6) AS received,
                time_ns - toInt64({shift}) * 1000000000 AS time_ns,
                sipHash128(trace_id, copy) AS trace_id,
                arrayMap(link -> bitXor(link, {salt}), reply_links) AS reply_links
            ) FROM original_exchanges AS o
            ARRAY JOIN arrayFilter(
                n -> toUInt32(o.time) - n * {step} BETWEEN {start} AND {start} + 86399, {every_copy}
            ) AS copy
            {_ONE_PART}
        """)
    database.command(f"""
        INSERT INTO findings SELECT * EXCEPT copy REPLACE (
            {salted("key", "conversation", "producer_key")}, {earlier("time", "ingested")},
            {names}, {older("producer_version")},
            lower(hex(sipHash128(unhex(trace_id), copy))) AS trace_id,
            if(incident = '', '', lower(left(hex(sipHash128(incident, copy)), 16))) AS incident
        ) FROM original_findings AS o ARRAY JOIN {every_copy} AS copy
    """)
    database.command(f"""
        INSERT INTO awaits SELECT * EXCEPT copy REPLACE ({salted("value", "key")})
        FROM original_awaits ARRAY JOIN {every_copy} AS copy
    """)
