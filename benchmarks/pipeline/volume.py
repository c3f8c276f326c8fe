"""Fills a database with millions of requests over 30 days.

Some are sent through the pipeline. The rest are copies of those, and of their findings, made in
SQL with other ids and earlier times. Days that are over are then merged, as ClickHouse does an hour
after each ends.
"""

import random
from concurrent.futures import ThreadPoolExecutor

from benchmarks.pipeline.timing import wait_for_merges
from benchmarks.pipeline.traffic import TURNS, Traffic
from prefixwatch.processors.pipeline.conversations import sum_conversations
from prefixwatch.processors.pipeline.processor import Pipeline
from prefixwatch.processors.pipeline.rollup import roll_up
from prefixwatch.processors.store.database import Database
from prefixwatch.processors.store.window import Window

ORIGINALS = 50_000
TURN_SECONDS = 10
PERIOD_SECONDS = 29 * 86400
_PAST_DAYS = "SELECT DISTINCT _partition_id FROM exchanges WHERE toDate(received) < today()"


def fill(database: Database, requests: int) -> None:
    live = ORIGINALS // TURNS
    traffic = Traffic(seed=3, live=live, broken=0.01, together=True, rate=live // TURN_SECONDS)
    with Pipeline(database) as pipeline:
        for _ in range(ORIGINALS // 5000):
            pipeline.store([traffic.batch(5000)])
    for table in ("exchanges", "findings", "awaits"):
        database.command(
            f"CREATE TABLE original_{table} ENGINE = Memory AS SELECT * FROM {table} FINAL"
        )

    rng, copies = random.Random(4), requests // ORIGINALS - 1
    step = PERIOD_SECONDS // max(copies, 1)
    with ThreadPoolExecutor(2) as threads:
        for copying in [
            threads.submit(_copy, database, rng.getrandbits(63), left * step, step)
            for left in range(copies, 0, -1)
        ]:
            copying.result()
    for table in ("exchanges", "findings", "awaits"):
        database.command(f"DROP TABLE original_{table} SYNC")
    roll_up(database, Window(None, 0, database.now()))
    while sum_conversations(database, quiet_seconds=0):
        pass
    for (partition,) in database.tuples(_PAST_DAYS):
        database.command(f"OPTIMIZE TABLE exchanges PARTITION ID '{partition}' FINAL")
    wait_for_merges(database)


def _copy(database: Database, salt: int, seconds_ago: int, spread: int) -> None:
    def salted(*columns: str) -> str:
        return ", ".join(f"if({c} = 0, 0, bitXor({c}, toInt64({salt}))) AS {c}" for c in columns)

    def earlier(*columns: str) -> str:
        return ", ".join(f"{column} - toIntervalSecond({shift}) AS {column}" for column in columns)

    shift = f"{seconds_ago} - conversation % {spread}"
    database.command(f"""
        INSERT INTO exchanges SELECT * REPLACE (
            {salted("key", "previous_link", "conversation")}, {earlier("time", "received")},
            time_ns - ({shift}) * 1000000000 AS time_ns,
            arrayMap(link -> bitXor(link, toInt64({salt})), reply_links) AS reply_links
        ) FROM original_exchanges
        SETTINGS optimize_on_insert = 0, deduplicate_insert = 'disable', max_threads = 1
    """)
    database.command(f"""
        INSERT INTO findings SELECT * REPLACE (
            {salted("key", "conversation")}, {earlier("time", "ingested")},
            lower(hex(cityHash64(incident, {salt}))) AS incident
        ) FROM original_findings
    """)
    database.command(
        f"INSERT INTO awaits SELECT * REPLACE ({salted('value', 'key')}) FROM original_awaits"
    )
