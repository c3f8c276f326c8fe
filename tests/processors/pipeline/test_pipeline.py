"""The pipeline ends with the findings of the in-memory analysis, however the spans arrive."""

import json
import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from itertools import cycle

import msgspec
import pytest
from msgspec.structs import replace

from prefixwatch.core.otlp import Unavailable
from prefixwatch.processors.analysis.driver import analyse
from prefixwatch.processors.analysis.lookup.pool import MemoryPool
from prefixwatch.processors.analysis.routine import is_routine
from prefixwatch.processors.pipeline import analyst
from prefixwatch.processors.pipeline import processor as pipeline_module
from prefixwatch.processors.pipeline.processor import Pipeline
from prefixwatch.processors.pipeline.reprocess import reprocess
from prefixwatch.processors.pipeline.triage import suspect_orphans, triage
from prefixwatch.processors.prices.passes import passes
from prefixwatch.processors.store.database import Database
from prefixwatch.processors.store.window import Window
from tests.support.agents.agreement import exchange_of
from tests.support.agents.traffic import traffic
from tests.support.incidents import edited_system, healthy
from tests.support.server import feed
from tests.support.spans import exchanges_of, otlp

pytestmark = pytest.mark.usefixtures("no_replay")


@pytest.fixture(scope="module")
def agents():
    return [exchange_of(sent) for sent in traffic(range(60))]


@pytest.fixture
def shared(database):
    """The database, treated as a server that other processors also write to."""
    database = Database(database.connect, database.name)
    yield database
    database.close()


def in_memory(exchanges):
    pool = MemoryPool(exchanges)
    return Counter(
        (result.exchange.key, msgspec.json.encode(finding).decode())
        for result in analyse([e for e in exchanges if not is_routine(e, pool)], pool)
        for finding in (*result.mismatches, *result.warnings, result.cache_miss)
        if finding
    )


def stored(database):
    views = ("mismatches", "warnings", "cache_misses")
    return Counter(row for v in views for row in database.tuples(f"SELECT key, finding FROM {v}"))


def totals(database):
    [rolled] = database.tuples("SELECT sum(requests), sum(output_tokens) FROM usage_rollup")
    assert database.tuples("SELECT count(), sum(output_tokens) FROM request_costs") == [rolled]
    return rolled


def expected_totals(exchanges):
    requests = [exchange for exchange in exchanges if exchange.operation == "generate"]
    return len(requests), sum(t.output for exchange in requests for _, t in passes(exchange))


def deliveries(exchanges, seed, count):
    """Shuffled, with a third of the spans twice."""
    rng = random.Random(seed)
    spans = exchanges + rng.sample(exchanges, len(exchanges) // 3)
    rng.shuffle(spans)
    return [spans[start::count] for start in range(count)]


def test_sql_and_python_pick_the_same_requests(database, pipeline, agents):
    feed(pipeline, agents)
    window, pool = Window(None, 0, database.now()), MemoryPool(agents)
    database.command("TRUNCATE TABLE awaits")
    _, suspects, orphans = triage(database, window)
    unusual = {exchange.key for exchange in agents if not is_routine(exchange, pool)}
    assert suspects | suspect_orphans(database, window, orphans) == unusual
    assert 0 < len(unusual) < len(agents)


def test_shuffled_and_repeated_delivery(database, pipeline, agents):
    feed(pipeline, *deliveries(agents, seed=1, count=4))
    assert stored(database) == in_memory(agents) != Counter()
    assert totals(database) == expected_totals(agents)


def test_two_processors_at_once(shared, agents):
    def process(batches):
        with Pipeline(shared) as pipeline:
            for batch in batches:
                pipeline.store([otlp(batch)])

    batches = deliveries(agents, seed=2, count=8)
    with ThreadPoolExecutor() as threads:
        list(threads.map(process, [batches[:5], batches[3:]]))
    assert stored(shared) == in_memory(agents)
    assert totals(shared) == expected_totals(agents)


def test_recordings(database, pipeline, recordings):
    captures = [
        json.loads(line)
        for path in sorted(recordings.glob("pydantic-ai--binding-*"))
        for line in path.read_text().splitlines()
    ]
    exchanges = exchanges_of(captures)
    feed(pipeline, exchanges)
    assert stored(database) == in_memory(exchanges) != Counter()


def test_a_producer_stored_during_the_analysis_is_not_missed(shared, simulator, monkeypatch):
    *producers, failing = edited_system(simulator)
    save = analyst.save_findings

    def overtaken(*arguments):
        monkeypatch.undo()
        with Pipeline(shared) as other:
            feed(other, producers)
        save(*arguments)

    monkeypatch.setattr(analyst, "save_findings", overtaken)
    with Pipeline(shared) as pipeline:
        feed(pipeline, [failing])
    assert shared.tuples("SELECT cause FROM mismatches") == [("system_rerendered",)]


def test_replicas_whose_clocks_differ_hide_no_span(shared, simulator, monkeypatch):
    now, skews = shared.now, cycle([10**6, 0, -(10**6)])
    monkeypatch.setattr(shared, "now", lambda: now() + next(skews))
    with Pipeline(shared) as pipeline:
        for _ in range(4):
            pipeline.store([otlp(edited_system(simulator))])
    assert shared.tuples("SELECT count() FROM mismatches") == [(4,)]


def test_a_late_producer_corrects_the_cause_but_not_the_time(database, pipeline, simulator):
    *producers, failing = edited_system(simulator)
    failing.time_ns += 7 * 86400 * 10**9
    query = "SELECT cause, ingested FROM mismatches"
    feed(pipeline, [failing])
    [(cause, ingested)] = database.tuples(query)
    assert cause == "producer_unseen"
    feed(pipeline, producers, [failing])
    assert database.tuples(query) == [("system_rerendered", ingested)]


def test_an_unreported_edit_after_a_week_and_its_stale_successor(database, pipeline, simulator):
    exchanges = edited_system(simulator, turns_after=2)
    for exchange in exchanges[:2]:
        exchange.time_ns -= 7 * 86400 * 10**9
    silent = {"transformation_types": (), "transformation_reasons": (), "transformation_paths": ()}
    feed(pipeline, *([replace(e, transformations=-1, **silent)] for e in exchanges))
    assert database.tuples("SELECT outcome FROM mismatches") == [("unreported",)] * 2


def test_a_request_counts_once_however_often_it_is_seen(database, pipeline, simulator):
    callers = edited_system(simulator)
    gateway = exchanges_of(simulator.captures, service="gateway", behind_gateway=True)
    for exchange in gateway:
        exchange.time_ns += 3600 * 10**9
    timeless = [replace(exchange, time_ns=0) for exchange in healthy(simulator, 1)]
    uncounted = [replace(e, operation="count_tokens") for e in healthy(simulator, 1)]
    feed(pipeline, callers + timeless + uncounted, gateway, callers + timeless)
    assert totals(database) == expected_totals(gateway + timeless)
    by_service = "SELECT service, sum(requests) FROM usage_rollup GROUP BY ALL ORDER BY ALL"
    assert database.tuples(by_service) == [("agent", 4)]
    assert database.tuples("SELECT service FROM mismatches") == [("agent",)]


def test_the_work_of_a_dead_processor_is_taken_over(shared, simulator, monkeypatch):
    Pipeline(shared).store([otlp(edited_system(simulator))])  # its analysis never starts
    with Pipeline(shared) as pipeline:
        pipeline.settle()
        assert not stored(shared)
        monkeypatch.setattr(pipeline_module, "SILENT_SECONDS", 0)
        pipeline.settle()
    assert shared.tuples("SELECT cause FROM mismatches") == [("system_rerendered",)]
    assert totals(shared)[0] == 3


def test_corrupt_fingerprints_spoil_no_other_request(database, pipeline, simulator):
    corrupt = edited_system(simulator, service="corrupt")
    corrupt[0].messages = "é" * len(corrupt[0].messages)
    feed(pipeline, corrupt + edited_system(simulator))
    assert database.tuples("SELECT service, cause FROM mismatches ORDER BY service") == [
        ("agent", "system_rerendered"),
        ("corrupt", "not_comparable"),
    ]


def test_reprocessing_restores_findings_and_sums(database, pipeline, agents):
    some = agents[:80]
    feed(pipeline, some)
    routine = next(e for e in some if not e.previous_link and not e.error_kind)
    for table in ("findings", "awaits", "usage_buckets"):
        database.command(f"TRUNCATE TABLE {table}")
    database.insert("findings", [{"type": "warning", "key": routine.key, "name": "obsolete"}])
    assert reprocess(database, datetime(2020, 1, 1, tzinfo=UTC)) == len(some)
    assert stored(database) == in_memory(some)
    assert totals(database) == expected_totals(some)


def test_senders_are_held_back_while_the_analysis_is_behind(database, simulator, monkeypatch):
    monkeypatch.setattr(pipeline_module, "MAX_UNANALYSED_BYTES", 1)
    monkeypatch.setattr(pipeline_module, "STORE_WAIT_SECONDS", 0)
    pipeline, spans = Pipeline(database), otlp(healthy(simulator))
    pipeline.store([spans])
    with pytest.raises(Unavailable):
        pipeline.store([spans])
    pipeline.settle()
    assert pipeline.store([spans, b"\xff"]).keys() == {1}
    pipeline.settle()
    health = "SELECT sum(spans), sum(refusals), sum(dead_letters) FROM pipeline_health"
    assert database.tuples(health) == [(6, 1, 1)]
