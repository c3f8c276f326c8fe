import time

import pytest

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
    spans = otlp(edited_system(simulator))
    with serving(tmp_path, disk.data) as (_, url):
        filler = disk.fill()
        assert post(url, spans).status == 503
        assert "storing" in health(url)["failing"]
        filler.unlink()
        # No sender comes back, as none would to a server that a load balancer has taken out.
        eventually(lambda: health(url)["status"] == "ok")
        assert post(url, spans).status == 200
        eventually(lambda: requests_of(url) == 3)


def test_a_heartbeat_does_not_hide_that_spans_are_refused(tmp_path, disk, simulator):
    """With some room left, heartbeats are stored, so the warning reaches whoever reads them."""
    with serving(tmp_path, disk.data) as (_, url):
        with disk.fill().open("r+b") as filler:
            filler.truncate(filler.seek(0, 2) - 20 * 2**20)
        assert post(url, otlp(healthy(simulator))).status == 503

        def troubles():
            time.sleep(0.5)
            return " ".join(t["what"] for t in get(f"{url}/api/status").json()["troubles"])

        eventually(lambda: "fails at storing" in (said := troubles()) and "MiB free" in said, 60)
        assert (health(url)["failing"], health(url)["disk_low"]) == (["storing"], True)
        assert "MiB free" in cli("doctor", "--wait", "0", code=1, PREFIXWATCH_ENDPOINT=url)
    assert "disk has only" in (tmp_path / "serve.log").read_text()


def test_with_no_room_and_no_reserve_the_folder_is_left_alone(tmp_path, disk):
    migrate = ["process", "--migrate", "--data", disk.data, "--retention-days"]
    cli(*migrate, 30)
    (disk.data / "reserve").unlink()
    filler = disk.fill()
    assert "is full" in cli(*migrate, 7, code=2)
    filler.unlink()
    assert "up to date" in cli(*migrate, 7)
