"""When the search for savings runs, on a clock that is moved by hand."""

from types import SimpleNamespace

import pytest

from prefixwatch.processors.pipeline import upkeep as upkeep_module
from prefixwatch.processors.pipeline.upkeep import Upkeep


@pytest.mark.parametrize(("lag", "replays"), [(0, 1800), (30, 12)])
def test_a_replay_gives_way_to_the_analysis_but_not_for_good(monkeypatch, lag, replays):
    clock, done = SimpleNamespace(now=0.0), []
    monkeypatch.setattr(upkeep_module, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(Upkeep, "replay", lambda *_, patient: done.append(clock.now))

    def wait(seconds):
        clock.now += seconds
        return clock.now > 3600

    Upkeep(None, None, None).keep_replaying(SimpleNamespace(wait=wait), lambda: lag)
    assert len(done) == replays
