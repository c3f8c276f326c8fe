"""Known, simulated traffic in a running server."""

import time
from types import SimpleNamespace

import pytest

from prefixwatch.processors.pipeline.replays import Replays
from prefixwatch.processors.store.findings import timestamp
from prefixwatch.serving.server import run_server
from prefixwatch.simulator import Simulator
from prefixwatch.sources.storage import Storage
from tests.support.findings import audited
from tests.support.server import feed, get
from tests.support.simulated import Chat, Clock
from tests.support.spans import exchanges_of

AWKWARD = """o'b\\"r, <img src=x onerror=alert(1)> ${model} \\"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """`plain` makes 3 requests with no caching, and 2 of which one has its thinking stripped.

    AWKWARD makes 2 in version 1, then 3 in version 2, which changed `system`.
    """
    simulator = Simulator(record=True, clock=Clock(time.time() - 3600))
    cached = {"system": "Be careful. " * 2000, "cache_control": {"type": "ephemeral"}}
    uncached = Chat(simulator, system="Never cached. " * 2000)
    for _ in range(3):
        simulator.clock.now += 10
        uncached.turn()
    stripped = Chat(simulator, model="claude-new-9")
    stripped.turn("An opening of its own")
    del stripped.messages[1]["content"][0]
    stripped.turn()
    broken = Chat(simulator, **cached).turns(2)
    broken.body["system"] += "Be brief."
    for _ in range(3):
        simulator.clock.now += 10
        broken.turn()
    captures = simulator.captures
    with run_server(Storage(tmp_path_factory.mktemp("data"))) as server:
        feed(
            server.pipeline,
            exchanges_of(captures[:5], service="plain", environment="staging"),
            exchanges_of(captures[5:7], service=AWKWARD),
            exchanges_of(
                captures[7:], service=AWKWARD, version="2", call_site="bot/main.py:7 in run"
            ),
        )
        Replays(server.database).catch_up(seconds=60)
        contact = {"contact": "webhook", "time": timestamp(server.database.now())}
        server.database.insert("contact_states", [contact])
        mismatch = get(f"{server.url}/api/mismatches").json()["mismatches"][0]
        yield SimpleNamespace(
            url=server.url,
            database=server.database,
            awkward=AWKWARD,
            totals=audited(simulator).totals,
            incident=mismatch["incident"],
            problem=mismatch["problem"],
        )
