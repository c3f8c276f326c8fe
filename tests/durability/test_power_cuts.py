"""The power is cut under traffic, again and again, and nothing acknowledged may be lost.

PREFIXWATCH_CUTS and PREFIXWATCH_CUT_REQUESTS set the size. `pytest -s` shows the figures.
"""

import os
import random
import threading
import time
from contextlib import suppress

import pytest
import urllib3

from benchmarks.pipeline.traffic import Traffic
from prefixwatch.processors.pipeline.intake import MAX_POST_BYTES
from prefixwatch.sources.storage import Storage
from tests.durability.disks import LoopDisk, run
from tests.durability.serving import add_history, health, requests_of, serving
from tests.support.server import eventually, post

CUTS = int(os.environ.get("PREFIXWATCH_CUTS", 3))
HISTORY = int(os.environ.get("PREFIXWATCH_CUT_REQUESTS", 2000))
PATIENCE = 120


class Sender:
    """Like the hook: it sends a request again until that is acknowledged, and never after."""

    def __init__(self):
        self.traffic, self._rng = Traffic(1, live=50, broken=0.04, together=True), random.Random(1)
        self.posts = self.spans = self.large = 0
        self._unanswered = None

    def send_until_cut(self, url):
        with suppress(urllib3.exceptions.HTTPError):
            while True:
                # Small posts go through the journal, and large ones straight to the tables.
                size = self._rng.choice([1] * 40 + [5] * 15 + [300, 1500])
                self._unanswered = self.traffic.batch(size)
                self.spans += size
                self.large += len(self._unanswered) > MAX_POST_BYTES
                self.deliver(url)
                time.sleep(0.02)

    def deliver(self, url):
        if self._unanswered:
            assert post(url, self._unanswered).status == 200
            self.posts, self._unanswered = self.posts + 1, None


@pytest.mark.timeout(PATIENCE * (CUTS + 3))
def test_nothing_acknowledged_is_lost(tmp_path):
    sender, rng, in_journal = Sender(), random.Random(2), 0
    with LoopDisk(tmp_path, 400 + HISTORY // 1000) as disk:
        add_history(tmp_path, disk.data, HISTORY)
        run("sync", "--file-system", disk.root)
        for cut in range(CUTS + 1):
            with serving(tmp_path, disk.data) as (process, url):
                sender.deliver(url)
                expected = HISTORY + sender.spans
                with suppress(AssertionError):
                    eventually(lambda: requests_of(url) == expected or time.sleep(0.5), PATIENCE)  # noqa: B023
                assert requests_of(url) == expected, f"after {cut} cuts"
                assert health(url)["status"] == "ok"
                if cut == CUTS:
                    break
                sending = threading.Thread(target=sender.send_until_cut, args=[url])
                sending.start()
                # Enough is sent for ClickHouse to have merged some of it with the history.
                enough = sender.posts + rng.randrange(60, 140)
                eventually(lambda: sender.posts >= enough, PATIENCE)  # noqa: B023
                time.sleep(rng.random() / 10)
                disk.cut_power(process)
                sending.join()
            in_journal += any(file.stat().st_size for file in disk.data.glob("journal*/*"))

        with Storage(disk.data).open() as database:
            [found] = database.tuples("""
                SELECT (SELECT uniqExact(key) FROM exchanges), (SELECT count() FROM requests),
                    (SELECT uniqExact(value) FROM links WHERE kind = 3),
                    (SELECT count() FROM mismatches WHERE cause = 'tool_results_rewritten'),
                    (SELECT groupArray((table, name)) FROM system.detached_parts)
            """)
    assert found == (expected, expected, expected, sender.traffic.mismatches, [])
    assert sender.traffic.mismatches > 0
    assert sender.large > 0
    print(f"\n{CUTS} cuts, {in_journal} of them with spans in the journal: {sender.posts:,} posts,")
    print(f"{sender.spans:,} spans and {HISTORY:,} older requests, and none was lost")
