"""`backup`, `restore` and `erase`, on a folder and through a running `serve`."""

import re
from collections import Counter
from itertools import chain
from pathlib import Path
from zipfile import ZipFile

import pytest

from prefixwatch.alerts.settings import Alerting
from prefixwatch.processors.pipeline import backups, erasure
from prefixwatch.processors.pipeline.conversations import sum_conversations
from prefixwatch.processors.pipeline.processor import Pipeline
from prefixwatch.processors.store.schema import migrations, retention_days, tables
from prefixwatch.serving.server import run_server
from prefixwatch.sources.storage import Storage
from tests.support.cli import cli
from tests.support.server import eventually, feed, post
from tests.support.simulated import Chat
from tests.support.spans import exchanges_of, otlp

FIRST_WITH_BACKUPS = 14
"""The last migration of the first release that could make a backup."""
VIEWS = ("requests", "request_costs", "usage_by_label", "mismatches", "cache_misses")


def conversation(simulator, opening=None, **labels):
    """A broken one, as its caller and a gateway that knows no labels both saw it."""
    start = len(simulator.captures)
    chat = Chat(simulator, cache_control={"type": "ephemeral"}, system=f"{start} Be kind. " * 900)
    chat.ask(opening or f"Opening {start}")
    chat.send()
    chat.turn()
    chat.body["system"] += " Be brief."
    chat.turn()
    captures = simulator.captures[start:]
    return exchanges_of(captures, **labels) + exchanges_of(
        captures, service="gateway", behind_gateway=True
    )


def contents(database):
    return {v: Counter(map(str, database.tuples(f"SELECT * FROM {v}"))) for v in VIEWS}


def everything(database):
    """All that any table holds, as text."""
    with database.client() as client:
        return b"".join(client.raw_query(f"SELECT * FROM {t.name}", fmt="TSV") for t in tables())


def traces_of(exchanges):
    names = ("key", "request_id", "conversation", "tenant", "conversation_id")
    return {str(value).encode() for x in exchanges for n in names if (value := getattr(x, n))}


def test_a_backup_of_a_running_server_restores_whole(tmp_path, storage, webhook, simulator):
    file, alerting = tmp_path / "backup.zip", Alerting(webhook=webhook.url)
    exchanges = conversation(simulator, tenant="tab\tand\nline\\ é", tags=("a='b'",))
    with run_server(storage, alerting=alerting, retention_days=90) as server:
        assert post(server.url, otlp(exchanges)).status == 200
        server.pipeline.settle()
        eventually(lambda: server.database.tuples("SELECT 1 FROM notifications"))
        assert "6 spans" in cli("backup", file, "--data", storage.folder)
        before = contents(server.database)
    assert all(before.values())
    assert file.stat().st_mode & 0o077 == 0

    # Into a new folder, and then once more through the server that runs on it.
    restored, told = Storage(tmp_path / "restored"), len(webhook.bodies)
    cli("restore", file, "--data", restored.folder)
    with run_server(restored, alerting=alerting) as server:
        assert contents(server.database) == before
        assert retention_days(server.database) == 90
        cli("restore", file, "--server", server.url)
        assert contents(server.database) == before
        assert server.database.tuples("SELECT sum(spans) FROM pipeline_health") == [(6,)]
    assert len(webhook.bodies) == told

    # Nothing is restored from a file that is not whole, or that would expire at once.
    other = ["--data", tmp_path / "other"]
    cli("process", "--migrate", *other)
    assert "--retention-days 90" in cli("restore", file, *other, code=2)
    whole = file.read_bytes()
    with ZipFile(file) as archive:
        at = whole.index(archive.read("exchanges/000000.tsv.zst")) + 20
    file.write_bytes(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
    assert "damaged, in exchanges" in cli("restore", file, *other, code=2)
    file.write_bytes(whole[:-100])
    assert "not a whole backup" in cli("restore", file, *other, code=2)


def test_a_backup_restores_on_later_releases_only(tmp_path, storage, simulator, monkeypatch):
    chat = Chat(simulator)
    chat.turn()
    chat.messages[1]["content"][0]["signature"] = "cut"
    chat.turn()
    exchanges = exchanges_of(simulator.captures) + conversation(simulator)
    earlier, later, columns = tmp_path / "earlier.zip", tmp_path / "later.zip", backups._columns
    with storage.open_for_processing() as database, monkeypatch.context() as patch:
        with Pipeline(database) as pipeline:
            feed(pipeline, exchanges)
        before = contents(database)
        patch.setattr(backups, "migrations", lambda: [*migrations(), 9999])
        with later.open("wb") as file:
            backups.write_backup(database, file)
        patch.setattr(backups, "migrations", lambda: range(1, FIRST_WITH_BACKUPS + 1))
        patch.setattr(backups, "_columns", lambda *a: [c for c in columns(*a) if c != "rejected"])
        patch.setattr(backups, "tables", lambda: [t for t in tables() if t.name != "snoozes"])
        with earlier.open("wb") as file:
            backups.write_backup(database, file)

    restored = Storage(tmp_path / "restored")
    assert "A later prefixwatch" in cli("restore", later, "--data", restored.folder, code=2)
    cli("restore", earlier, "--data", restored.folder)
    with restored.open() as database:
        assert contents(database) == before
        assert database.tuples("SELECT rejected FROM warnings") == [(True,)]


def test_migrations_leave_older_backups_fit_to_load():
    """One that moves or converts rows must teach `restore` to do the same."""
    later = [each for number, each in migrations().items() if number > FIRST_WITH_BACKUPS]
    code = re.sub("--.*", "", "\n".join(chain(*later)))
    assert not re.findall(r"\b(?:INSERT|UPDATE|DELETE|DROP|RENAME|MODIFY)\b", code)


def test_erasing_leaves_no_trace_in_any_table_and_spares_the_rest(server, simulator):
    database, there = server.database, ["--yes", "--server", server.url]
    spared = conversation(simulator, "Hello", tenant="stays", conversation_id="kept")
    feed(server.pipeline, spared)
    before = contents(database)
    tenant = conversation(simulator, tenant="it's-acme") + conversation(
        simulator, tenant="it's-acme"
    )
    named = conversation(simulator, tenant="stays", conversation_id="chat-12345")
    unnamed = conversation(simulator, "Hello")
    feed(server.pipeline, tenant + named + unnamed)
    sum_conversations(database, quiet_seconds=0)
    erased = traces_of(tenant + named + unnamed) - traces_of(spared)
    stored = everything(database).replace(b"\\'", b"'")
    assert all(trace in stored for trace in erased)

    assert unnamed[0].conversation == spared[0].conversation
    [(shown,)] = database.tuples(f"SELECT lower(hex(toInt64({unnamed[0].conversation})))")
    assert "6 requests" in cli("erase", "--tenant", "it's-acme", *there)
    assert "3 requests" in cli("erase", "--conversation", "chat-12345", *there)
    assert "3 requests" in cli("erase", "--conversation", shown, *there)
    assert "No request" in cli("erase", "--tenant", "it's-acme", *there, code=1)

    stored = everything(database).replace(b"\\'", b"'")
    assert [trace for trace in erased if trace in stored] == []
    assert contents(database) == before


def test_an_interrupted_erasure_is_finished_and_leaves_no_file(storage, simulator, monkeypatch):
    exchanges = conversation(simulator, tenant="xq7-acme")

    def files_with_the_name():
        files = filter(Path.is_file, storage.folder.rglob("*"))
        return [file for file in files if b"xq7-acme" in file.read_bytes()]

    with storage.open_for_processing() as database:
        with Pipeline(database) as pipeline:
            feed(pipeline, exchanges + conversation(simulator))
        with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):  # noqa: PT012
            patch.setattr(erasure, "sum_buckets", lambda *_: 1 / 0)
            erasure.erase(database, "tenant", "xq7-acme")
    assert files_with_the_name()
    assert "3 requests" in cli("erase", "--tenant", "xq7-acme", "--yes", "--data", storage.folder)
    assert files_with_the_name() == []
    with storage.open() as database:
        stored = everything(database)
    assert [trace for trace in traces_of(exchanges) if trace in stored] == []


def test_erase_asks_first_and_takes_one_name(tmp_path):
    there = ["--data", tmp_path]
    assert "for good?" in cli("erase", "--tenant", "acme", *there, code=1)
    assert "either" in cli("erase", "--tenant", "", "--yes", *there, code=2)
    assert "not a data folder" in cli("erase", "--tenant", "acme", "--yes", *there, code=2)
