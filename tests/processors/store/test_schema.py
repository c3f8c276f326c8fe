import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from click.testing import CliRunner

from prefixwatch.cli import main
from prefixwatch.core.errors import SetupError
from prefixwatch.processors.pipeline.conversations import sum_conversations
from prefixwatch.processors.pipeline.processor import Pipeline
from prefixwatch.processors.reports.build import build_report
from prefixwatch.processors.reports.query import Query
from prefixwatch.processors.store import schema
from prefixwatch.processors.store.schema import applied_migrations, migrate, migrations
from tests.processors.money.test_prices import CASES
from tests.support.agents.agreement import exchange_of
from tests.support.agents.traffic import traffic
from tests.support.incidents import edited_system
from tests.support.server import feed
from tests.support.spans import exchanges_of


def definitions(database):
    query = "SELECT name, create_table_query FROM system.tables WHERE database = currentDatabase()"
    return dict(database.tuples(query))


def test_processors_can_migrate_at_once(storage):
    with storage.open() as database, ThreadPoolExecutor() as threads:
        list(threads.map(lambda _: migrate(database, retention_days=7), range(4)))
        assert applied_migrations(database) == migrations().keys()
        assert "toIntervalDay(7)" in definitions(database)["exchanges"]


def test_the_printed_schema_is_the_migrated_one(database):
    migrate(database, retention_days=90)
    migrated = definitions(database)
    options = ["--database", database.name, "--retention-days", "90"]
    script = CliRunner().invoke(main, ["schema", *options]).output
    database.command(f"DROP DATABASE {database.name}")
    client = database.connect()
    for statement in script.split(";\n")[:-1] * 2:
        client.command(statement)
    client.close()
    assert definitions(database) == migrated
    assert applied_migrations(database) == migrations().keys()


def test_retention_is_remembered_and_removes_only_what_is_older(database, pipeline, simulator):
    migrate(database, retention_days=90)
    migrate(database)
    feed(pipeline, edited_system(simulator))
    database.command("""
        INSERT INTO exchanges SELECT * REPLACE (received - INTERVAL 60 DAY AS received)
        FROM exchanges
    """)

    def kept():
        database.command("OPTIMIZE TABLE exchanges FINAL")
        return database.tuples("SELECT count() FROM exchanges")[0][0]

    assert kept() == 6
    migrate(database, retention_days=45)
    assert kept() == 3


def test_what_the_first_release_stored_reads_the_same(storage, monkeypatch):
    captures = [capture for capture, *_ in CASES.values()]
    exchanges = exchanges_of(captures) + [exchange_of(sent) for sent in traffic(range(20))]
    released = {number: steps for number, steps in migrations().items() if number <= 5}

    def contents():
        return {
            view: Counter(map(str, database.rows(f"SELECT * FROM {view}")))
            for view in ("exchanges FINAL", "mismatches", "passes", "charges", "usage_by_label")
        }

    with storage.open() as database:
        with monkeypatch.context() as patch:
            patch.setattr(schema, "migrations", lambda: released)
            migrate(database, retention_days=30)
        with Pipeline(database) as pipeline:
            feed(pipeline, exchanges)
        before = contents()
        migrate(database)
        assert contents() == before
        assert all(before.values())
        assert "toIntervalDay(30)" in definitions(database)["usage_buckets"]
        assert sum_conversations(database, quiet_seconds=0)
        report = build_report(database, Query(by=("conversation",)))
        assert sum(group.requests for group in report.groups) == report.totals.requests > 0


def test_last_months_bill_is_whole_all_this_month(database):
    kept = re.findall(r"TTL .*toIntervalDay\((\d+)\)", "\n".join(definitions(database).values()))
    assert min(map(int, kept)) > 62


def test_a_database_from_a_later_release_is_refused(database):
    database.insert("migrations", [{"number": 9999}])
    with pytest.raises(SetupError, match="Upgrade"):
        migrate(database)
