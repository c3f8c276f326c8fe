"""What the fault run sends, how it sends it, and what it compares."""

import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import urllib3

from benchmarks.pipeline.traffic import Traffic
from prefixwatch.processors.store.database import chunks
from prefixwatch.simulator import Simulator
from tests.support.incidents import edited_system
from tests.support.server import post
from tests.support.spans import otlp

TURNS = 25
VIEWS = {
    "requests": "*",
    # The last digits of a sum depend on the order of its terms.
    "usage_rollup": "* EXCEPT 'usd', COLUMNS('usd') APPLY (x -> round(x, 8))",
    "mismatches": "* EXCEPT ingested",
    "warnings": "* EXCEPT ingested",
    "cache_misses": "* EXCEPT ingested",
}


def otlp_requests(spans):
    """Simulated agents, 4% of them broken, about in order."""
    rng, simulator = random.Random(1), Simulator(record=True)
    traffic = Traffic(seed=1, live=spans // TURNS, broken=0.04, together=True)
    requests = []
    while spans > 0:
        # The largest are over the broker's record limit.
        size = min(spans, rng.choice([5, 20, 20, 50, 50, 50, 400]))
        requests.append(traffic.batch(size))
        spans -= size
    for _ in range(10):
        for exchange in edited_system(simulator, turns_after=2):
            requests.insert(rng.randrange(len(requests)), otlp([exchange]))
    return requests


def disordered(requests, parts):
    """Each is delayed by up to two turns, so some producers come after their successors."""
    rng, delay = random.Random(2), 2 * len(requests) / TURNS
    order = sorted(range(len(requests)), key=lambda at: at + rng.uniform(0, delay))
    return list(chunks([requests[at] for at in order], -(-len(requests) // parts)))


class Senders(ThreadPoolExecutor):
    """Like the hook: a request is sent again until it is acknowledged, and never after."""

    def __init__(self, url):
        super().__init__(4)
        self.url, self.answers, self._stopping = url, Counter(), False

    def __exit__(self, *error):
        self._stopping = True
        return super().__exit__(*error)

    def send(self, requests):
        """Starts at once. Iterating over the result waits for the end."""
        return self.map(self._deliver, requests)

    def _deliver(self, request):
        while not self._stopping:
            try:
                status = post(self.url, request).status
            except urllib3.exceptions.HTTPError:
                status = "no answer"
            self.answers[status] += 1
            if status == 200:
                return
            assert status in (503, "no answer")
            time.sleep(0.3)


def summary(database):
    """The count and a hash of the rows of every view that users read."""
    return {
        view: database.tuples(
            f"SELECT count(), sum(cityHash64(toJSONString(tuple({columns})))) FROM {view}"
        )[0]
        for view, columns in VIEWS.items()
    }


def differences(database, clean):
    found = {}
    for view, columns in VIEWS.items():
        query = f"SELECT toJSONString(tuple({columns})) FROM {view}"
        ours, theirs = (Counter(map(tuple, each.tuples(query))) for each in (database, clean))
        if ours != theirs:
            extra, missing = list(ours - theirs), list(theirs - ours)
            found[view] = (len(extra), "extra", extra[:2], len(missing), "missing", missing[:2])
    return found
