"""A folder that release 0.2.0's own code wrote, opened by today's."""

from collections import Counter
from pathlib import Path

import pytest

from benchmarks.pipeline.traffic import Traffic
from prefixwatch.processors.pipeline.conversations import sum_conversations
from prefixwatch.processors.reports.build import build_report
from prefixwatch.processors.reports.query import Query
from prefixwatch.processors.store.schema import tables
from prefixwatch.processors.store.tables import SYNCED
from prefixwatch.sources.storage import Storage
from tests.durability.serving import serving
from tests.processors.money.test_prices import CASES
from tests.support.agents.agreement import exchange_of
from tests.support.agents.traffic import traffic
from tests.support.cli import cli
from tests.support.findings import write_captures
from tests.support.incidents import edited_system
from tests.support.server import eventually, get, post
from tests.support.spans import exchanges_of, otlp

OLD_PYTHON = Path(__file__).parents[2] / "build/0.2.0/venv/bin/python"
VIEWS = (
    "exchanges",
    "mismatches",
    "warnings",
    "cache_misses",
    "passes",
    "charges",
    "usage_by_label",
)
SAME_TOTALS = ("requests", "cost_usd", "wasted_usd", "unpriced_requests", "cache_hit_rate")


def contents(database, columns=None):
    """Each view's rows, in the columns that 0.2.0 had."""
    columns = columns or {v: [row[0] for row in database.tuples(f"DESCRIBE {v}")] for v in VIEWS}
    return columns, {
        view: Counter(
            database.tuples(
                f"SELECT toJSONString(tuple({', '.join(names)})) FROM {view}"
                + " FINAL" * (view == "exchanges")
            )
        )
        for view, names in columns.items()
    }


def answers(url):
    totals = get(f"{url}/api/report?since=520w").json()["totals"]
    mismatches = get(f"{url}/api/mismatches?limit=1000").json()["mismatches"]
    incidents = Counter((m["incident"], m["cause"], m["request_id"]) for m in mismatches)
    return {name: pytest.approx(totals[name]) for name in SAME_TOTALS}, incidents


def test_it_opens_whole_and_pages_nobody_again(tmp_path, webhook, simulator):
    if not OLD_PYTHON.exists():
        pytest.skip("run `make build/0.2.0` first")
    data = tmp_path / "data"
    exchanges = exchanges_of([capture for capture, *_ in CASES.values()])
    exchanges += [exchange_of(sent) for sent in traffic(range(20))] + edited_system(simulator)
    contacts = ["--webhook", webhook.url, "--slack", f"{webhook.url}/slack"]
    with serving(tmp_path, data, "--retention-days", "30", *contacts, python=OLD_PYTHON) as (
        _,
        url,
    ):
        assert post(url, otlp(exchanges)).status == 200
        assert post(url, Traffic(1, live=20, broken=0.1, together=True).batch(200)).status == 200
        eventually(lambda: len(webhook.bodies) > 1)
    with serving(tmp_path, data, *contacts, python=OLD_PYTHON) as (_, url):
        old_answers = answers(url)
    with Storage(data).open() as database:
        columns, old_contents = contents(database)
    assert all(old_contents.values())

    # Only `serve` and `process` may migrate it.
    assert "process --migrate" in cli("report", "--data", data, code=2)
    told = len(webhook.bodies)
    with serving(tmp_path, data, *contacts) as (_, url):
        assert answers(url) == old_answers
    assert webhook.bodies[told:] == []

    with Storage(data).open_as_it_is() as database:
        assert contents(database, columns)[1] == old_contents
        engines = dict(database.tuples("SELECT name, engine_full FROM system.tables"))
        for table in tables():
            assert all(setting in engines[table.name] for setting in SYNCED), table
            kept = f"toIntervalDay({30 + table.extra_days})"
            assert (kept in engines[table.name]) == bool(table.age), table
        assert sum_conversations(database, quiet_seconds=0)
        report = build_report(database, Query(by=("conversation",)))
        assert sum(group.requests for group in report.groups) == report.totals.requests > 0

    # The silence above was not that of a notifier that does not work.
    with serving(tmp_path, data, *contacts) as (_, url):
        assert post(url, otlp(edited_system(simulator, service="new"))).status == 200
        eventually(lambda: len(webhook.bodies) > told)
    assert all("new" in str(body) for body in webhook.bodies[told:])


def test_import_migrates_nothing(tmp_path, storage, simulator):
    with storage.open_for_processing() as database:
        [(last,)] = database.tuples("SELECT max(number) FROM migrations")
        database.command(f"DELETE FROM migrations WHERE number = {last}")
    edited_system(simulator)
    calls = write_captures(tmp_path / "calls.jsonl", simulator.captures)
    assert "process --migrate" in cli("import", calls, "--data", storage.folder, code=2)
