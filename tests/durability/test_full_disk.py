import time

import pytest

from prefixwatch.processors.store.heartbeats import HEARTBEAT_SECONDS
from prefixwatch.sources.storage import Storage
from tests.durability.disks import LoopDisk
from tests.durability.serving import add_history, health, requests_of, serving
from tests.support.cli import cli
from tests.support.incidents import edited_system, healthy
from tests.support.server import eventually, get, post
from tests.support.spans import otlp


@pytest.fixture
def disk(tmp_path):
    with LoopDisk(tmp_path, 320) as disk:
        yield disk


def test_a_shorter_retention_mends_a_full_disk(tmp_path, disk, simulator):
    add_history(tmp_path, disk.data, 1000, days_ago=30, span_bytes=120_000)
    disk.fill()
    for arguments in (["--retention-days", "7"], []):
        with serving(tmp_path, disk.data, *arguments) as (_, url):
            spans = otlp(healthy(simulator))
            eventually(lambda: post(url, spans).status == 200 or time.sleep(0.5))  # noqa: B023
            eventually(lambda: health(url)["status"] == "ok")
    assert (disk.data / "reserve").exists()


def test_a_disk_that_is_full_at_the_first_span_recovers(tmp_path, disk, simulator):
    """At the first span, ClickHouse makes a folder and caches the protobuf schema in it.

    With one block left, the folder is made, and the file is kept although it is empty. With none
    left, the folder would fail first, which does no lasting harm.
    """
    spans = otlp(edited_system(simulator))
    with serving(tmp_path, disk.data) as (_, url):
        filler = disk.fill(blocks_left=1)
        assert post(url, spans).status == 503
        assert "storing" in health(url)["failing"]
        filler.unlink()
        # No sender comes back, as none would to a server that a load balancer has taken out.
        eventually(lambda: health(url)["status"] == "ok")
        assert post(url, spans).status == 200
        eventually(lambda: requests_of(url) == 3)


def test_someone_is_told_of_a_full_disk(tmp_path, disk, webhook, simulator):
    with serving(tmp_path, disk.data, "--webhook", webhook.url) as (_, url):
        disk.fill()
        assert post(url, otlp(healthy(simulator))).status == 503
        eventually(lambda: webhook.alerts, 90)
    assert "fails at storing" in str(webhook.alerts)


def test_a_heartbeat_does_not_clear_a_failure_to_store(tmp_path, simulator):
    """Only the table of spans refuses rows here, so heartbeats are stored all along."""
    with serving(tmp_path, data := tmp_path / "data"):
        pass
    with Storage(data).open() as database:
        database.command("ALTER TABLE exchanges ADD CONSTRAINT refuse CHECK false")
    with serving(tmp_path, data) as (_, url):
        post(url, otlp(healthy(simulator)))
        eventually(lambda: health(url)["failing"])
        until = time.monotonic() + HEARTBEAT_SECONDS + 2
        while time.monotonic() < until:
            assert health(url)["failing"] == ["storing"]
            time.sleep(0.1)


def test_a_disk_that_is_nearly_full_is_shown_and_takes_no_spans(tmp_path, disk, simulator):
    """With some room left, heartbeats are stored, so the warning reaches whoever reads them."""
    with serving(tmp_path, disk.data) as (_, url):
        with disk.fill().open("r+b") as filler:
            filler.truncate(filler.seek(0, 2) - 20 * 2**20)
        answer = post(url, otlp(healthy(simulator)))
        eventually(lambda: "disk has only" in (tmp_path / "serve.log").read_text())
        assert answer.status == 503

        def troubles():
            time.sleep(0.5)
            return " ".join(t["what"] for t in get(f"{url}/api/status").json()["troubles"])

        eventually(lambda: "fails at storing" in (said := troubles()) and "MiB free" in said, 60)
        assert (health(url)["failing"], health(url)["disk_low"]) == (["storing"], True)
        assert "MiB free" in cli("doctor", "--wait", "0", code=1, PREFIXWATCH_ENDPOINT=url)


def test_with_no_room_and_no_reserve_the_folder_is_left_alone(tmp_path, disk):
    migrate = ["process", "--migrate", "--data", disk.data, "--retention-days"]
    cli(*migrate, 30)
    (disk.data / "reserve").unlink()
    filler = disk.fill()
    assert "is full" in cli(*migrate, 7, code=2)
    filler.unlink()
    assert "up to date" in cli(*migrate, 7)
