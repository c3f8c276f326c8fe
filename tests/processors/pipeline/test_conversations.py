"""A report by conversation is the same whichever buckets have been summed for it."""

from functools import partial

import pytest
from msgspec.structs import replace

from prefixwatch.processors.pipeline import conversations, upkeep
from prefixwatch.processors.pipeline.conversations import sum_conversations
from prefixwatch.processors.pipeline.processor import Pipeline
from prefixwatch.processors.reports.build import build_report
from prefixwatch.processors.reports.query import Query
from prefixwatch.processors.reports.spend import groups as groups_of
from tests.support.agents.agreement import exchange_of
from tests.support.agents.traffic import traffic
from tests.support.server import eventually, feed

EXPECTED = """
    SELECT if(conversation_id != '', conversation_id, lower(hex(conversation))), tenant,
        count(), sum(ifNull(cost_usd, 0))
    FROM request_costs GROUP BY ALL
"""
SUMMED = "SELECT sum(arraySum(groups.requests)) FROM usage_buckets FINAL WHERE by_label = 2"


@pytest.fixture(scope="module")
def exchanges():
    """Turns two minutes apart, so that conversations span buckets."""
    return [
        replace(
            exchange_of(sent),
            time_ns=(1_798_797_600 + number % 20 * 120) * 10**9,
            tenant=f"tenant {number % 2}",
            conversation_id="named" if number % 5 == 0 else "",
        )
        for number, sent in enumerate(traffic(range(15)))
    ]


def assert_exact(database):
    groups = build_report(database, Query(by=("conversation", "tenant"))).groups
    assert {tuple(g.group.values()): (g.requests, g.cost_usd) for g in groups} == {
        (conversation, tenant): (requests, pytest.approx(cost))
        for conversation, tenant, requests, cost in database.tuples(EXPECTED)
    }
    named = build_report(database, Query(filters={"conversation": "named"})).totals
    assert named.requests == sum(g.requests for g in groups if "named" in g.group.values()) > 0
    every, dearest = (groups_of(database, Query(by=("conversation",), limit=n)) for n in (999, 2))
    assert dearest == every[:3] != every


def test_before_during_and_after_summing(database, pipeline, exchanges, monkeypatch):
    monkeypatch.setattr(conversations, "MOST_REQUESTS", len(exchanges) // 2)
    feed(pipeline, exchanges)
    assert not sum_conversations(database)
    assert_exact(database)
    steps = 0
    while sum_conversations(database, quiet_seconds=0):
        steps += 1
        assert_exact(database)
    assert steps > 1
    assert database.tuples(SUMMED) == database.tuples("SELECT count() FROM requests")


def test_a_late_span_counts_at_once(database, pipeline, exchanges):
    feed(pipeline, [e for number, e in enumerate(exchanges) if number % 20 != 7])
    assert sum_conversations(database, quiet_seconds=0)
    feed(pipeline, exchanges)
    assert_exact(database)
    assert sum_conversations(database, quiet_seconds=0)
    assert_exact(database)


def test_a_bucket_too_large_to_sum_still_counts(database, pipeline, exchanges, monkeypatch):
    monkeypatch.setattr(conversations, "MOST_REQUESTS", len(exchanges) // 8)
    feed(pipeline, exchanges)
    while sum_conversations(database, quiet_seconds=0):
        pass
    assert 0 < database.tuples(SUMMED)[0][0] < database.tuples("SELECT count() FROM requests")[0][0]
    assert_exact(database)


def test_a_running_processor_makes_the_sums(database, exchanges, monkeypatch):
    monkeypatch.setattr(upkeep, "ROUND_SECONDS", 0.05)
    at_once = partial(sum_conversations, quiet_seconds=0)
    monkeypatch.setattr(upkeep, "sum_conversations", at_once)
    with Pipeline(database) as pipeline:
        feed(pipeline, exchanges)
        everything = database.tuples("SELECT count() FROM requests")
        eventually(lambda: database.tuples(SUMMED) == everything)
