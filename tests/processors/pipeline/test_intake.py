"""The journal: what goes through it, when it is inserted, and what survives damage to it."""

from concurrent.futures import ThreadPoolExecutor, wait
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from prefixwatch.core.otlp import MAX_RESOURCE_BYTES
from prefixwatch.processors.pipeline import intake as intake_module
from prefixwatch.processors.pipeline.intake import (
    GATHER_SECONDS,
    MAX_POST_BYTES,
    PROMPT_INSERTS,
    Intake,
)
from prefixwatch.processors.pipeline.processor import Pipeline
from prefixwatch.processors.store.journal import Journal, read_records
from tests.support.cli import cli
from tests.support.incidents import edited_system, healthy
from tests.support.spans import otlp, with_span

RECORDS = [b"first request", b"second request", b"third request"]


@pytest.fixture
def file(tmp_path):
    journal = Journal(tmp_path / "journal")
    journal.append(RECORDS[:2])
    journal.append(RECORDS[2:])
    [file] = journal.seal()
    return file


def test_any_flipped_bit_costs_one_record(file):
    whole = file.read_bytes()
    assert read_records(file) == (RECORDS, 0)
    for at in range(len(whole)):
        file.write_bytes(whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1 :])
        requests, unreadable = read_records(file)
        assert (len(set(requests) & set(RECORDS)), len(requests), unreadable) == (2, 2, 1)


def test_a_record_that_was_cut_short_spoils_none_before_it(file):
    whole = file.read_bytes()
    for tail in (whole[:-3], whole[:-3] + bytes(4096)):
        file.write_bytes(tail)
        assert read_records(file).requests == RECORDS[:2]


def test_steady_traffic_shares_inserts_but_a_failure_does_not_wait(
    tmp_path, simulator, monkeypatch
):
    clock, inserts = SimpleNamespace(now=0.0), []
    monkeypatch.setattr(intake_module, "time", SimpleNamespace(monotonic=lambda: clock.now))
    intake = Intake(tmp_path / "journal", inserts.append, pytest.fail)
    exchanges = edited_system(simulator)
    routine, _, failure = (otlp([exchange]) for exchange in exchanges)

    def send(request):
        clock.now += 0.5
        assert intake.take([request])
        if intake.seconds_until_due <= 0:
            intake.flush()

    for _ in range(120):
        send(routine)
    sizes = list(map(len, inserts))
    assert sizes[:PROMPT_INSERTS] == [1] * PROMPT_INSERTS
    assert sizes[-3:] == [2 * GATHER_SECONDS] * 3
    assert intake.take([routine])
    assert intake.seconds_until_due > 0
    assert not intake.take([otlp([replace(exchanges[-1], messages="A" * MAX_POST_BYTES)])])
    assert intake.seconds_until_due <= 0
    send(failure)
    assert inserts[-1][-1] == failure
    assert sum(map(len, inserts)) == 122


def test_an_sdks_full_batch_is_taken_but_nothing_that_an_insert_might_refuse(tmp_path, simulator):
    intake = Intake(tmp_path / "journal", pytest.fail, pytest.fail)
    [exchange, *_] = healthy(simulator)
    assert intake.take([otlp([replace(exchange, messages="A" * 5000)] * 512)])
    assert not intake.take([otlp([replace(exchange, messages="A" * MAX_POST_BYTES)])])
    assert not intake.take([otlp([replace(exchange, service="s" * MAX_RESOURCE_BYTES)])])


def test_senders_wait_for_a_full_journal_to_be_inserted(tmp_path, simulator, monkeypatch):
    request, inserts = otlp(healthy(simulator)), []
    monkeypatch.setattr(intake_module, "FULL_BYTES", len(request))
    intake = Intake(tmp_path / "journal", inserts.append, pytest.fail)
    assert intake.take([request])
    with ThreadPoolExecutor(1) as sender:
        taking = sender.submit(intake.take, [request], 60)
        assert wait([taking], 0.05).not_done
        intake.flush()
        assert taking.result()
    assert inserts == [[request]]
    assert not intake.take([request])


def test_what_a_killed_server_acknowledged_is_there_for_the_next_command(storage, simulator):
    with storage.open_for_processing() as database:
        # It is never started, so nothing is inserted unless the journal cannot take it.
        pipeline = Pipeline(database)
        assert pipeline.receive([otlp(edited_system(simulator))]) == {}
        assert database.tuples("SELECT count() FROM exchanges") == [(0,)]
        assert pipeline.receive([otlp(healthy(simulator)), with_span(b"\x0a\x7f")]).keys() == {1}
    assert "system_rerendered" in cli("mismatches", "--data", storage.folder)
    assert list(storage.folder.glob("journal*/*")) == []
