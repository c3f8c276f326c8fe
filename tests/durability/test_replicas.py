"""ClickHouse behind a load balancer, where a read may lack what was just written."""

import pytest

from prefixwatch.alerts.settings import Alerting
from prefixwatch.processors.pipeline.processor import Pipeline
from prefixwatch.serving.server import run_server
from prefixwatch.sources.storage import Storage
from tests.processors.pipeline.test_pipeline import (
    deliveries,
    expected_totals,
    in_memory,
    stored,
    totals,
)
from tests.support.agents.agreement import exchange_of
from tests.support.agents.traffic import traffic
from tests.support.cli import cli
from tests.support.clickhouse_front import PASSWORD, USER, Engine, running
from tests.support.incidents import edited_system
from tests.support.server import eventually, post
from tests.support.spans import exchanges_of, otlp


@pytest.fixture
def engine(tmp_path):
    return Engine(tmp_path)


@pytest.fixture
def remote(engine):
    with running(engine) as address:
        yield Storage(clickhouse=f"http://{USER}:{PASSWORD}@{address}")


def test_the_front_lags_as_replicas_do(engine, remote):
    """Even through a view with FINAL, a stale read gives the older row."""
    with remote.open_for_processing() as database:
        row = {"type": "warning", "key": 1, "detail": "old", "as_of": "2027-01-01 00:00:00"}
        database.insert("findings", [row])
        database.command("SYSTEM STOP MERGES")
        engine.lag(600)
        database.insert("findings", [row | {"detail": "new", "as_of": "2027-01-02 00:00:00"}])
        reads = {tuple(database.tuples("SELECT detail FROM warnings")) for _ in range(20)}
        assert reads == {(("old",),), (("new",),)}


def test_every_mismatch_is_analysed_priced_and_paged(engine, remote, webhook, simulator):
    engine.lag(0.5)
    with run_server(remote, alerting=Alerting(webhook=webhook.url)) as server:
        for number in range(5):
            exchanges = edited_system(simulator, service=f"service-{number}")
            assert post(server.url, otlp(exchanges)).status == 200

        def paged():
            causes = [alert["labels"] for alert in webhook.alerts]
            return {each["service"] for each in causes if each.get("cause") == "system_rerendered"}

        eventually(lambda: len(paged()) == 5, 90)
    engine.lag(0)
    with remote.open() as database:
        sums = "SELECT sum(requests), sum(unpriced_requests) FROM usage_rollup"
        assert database.tuples(sums) == [(15, 0)]


def test_two_processors_end_with_the_right_result(engine, remote, simulator):
    exchanges = [exchange_of(sent) for sent in traffic(range(20))] + edited_system(simulator)
    gateway = exchanges_of(simulator.captures, service="gateway", behind_gateway=True)
    with remote.open_for_processing() as database:
        engine.lag(0.5)
        with Pipeline(database) as one, Pipeline(database) as other:
            for number, batch in enumerate(deliveries(exchanges + gateway, seed=1, count=8)):
                (one, other)[number % 2].store([otlp(batch)])
        engine.lag(0)
        assert stored(database) == in_memory(exchanges + gateway)
        assert totals(database) == expected_totals(exchanges)


def test_backup_erase_and_restore_on_a_server(engine, remote, simulator, tmp_path):
    with remote.open_for_processing() as database, Pipeline(database) as pipeline:
        edited_system(simulator)
        pipeline.store([otlp(exchanges_of(simulator.captures, tenant="acme"))])
        pipeline.settle()
        before = stored(database), totals(database)
    engine.lag(0.3)
    there = ["--clickhouse", remote.clickhouse]
    cli("backup", tmp_path / "backup.zip", *there)
    assert "3 requests" in cli("erase", "--tenant", "acme", "--yes", *there)
    with remote.open() as database:
        assert (stored(database), totals(database)) == ({}, (0, 0))
        cli("restore", tmp_path / "backup.zip", *there)
        assert (stored(database), totals(database)) == before


def test_an_old_version_is_refused_by_name(engine, remote, monkeypatch):
    run = engine.run
    monkeypatch.setattr(
        engine, "run", lambda query, rest: run(query.replace(b"version()", b"'26.1.4.35'"), rest)
    )
    said = cli("process", "--reprocess", "1h", "--clickhouse", remote.clickhouse, code=2)
    assert "ClickHouse 26.1.4.35, and prefixwatch needs 26.3 or later" in said


def test_the_database_is_created_where_its_engine_cannot_be_chosen(engine, remote, monkeypatch):
    """ClickHouse Cloud is documented to refuse that. The front stands in for it."""
    run = engine.run

    def as_cloud(query, parameters):
        if query.lstrip().startswith(b"CREATE DATABASE") and b"ENGINE" in query:
            raise RuntimeError("Code: 344. DB::Exception: This database engine is not allowed.")
        return run(query, parameters)

    monkeypatch.setattr(engine, "run", as_cloud)
    said = cli("process", "--reprocess", "1h", "--clickhouse", remote.clickhouse)
    assert "Reprocessed 0 spans" in said
