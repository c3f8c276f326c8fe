"""Calls gather before they are built, unless they are large."""

from queue import Queue
from threading import Thread

from prefixwatch.collector.call import Call
from prefixwatch.collector.export import backlog


def test_a_large_call_does_not_wait_for_others(monkeypatch):
    monkeypatch.setattr(backlog, "GATHER_SECONDS", 60)
    groups = Queue()
    waiting = backlog.Backlog(groups.put)
    Thread(target=waiting.run, daemon=True).start()
    large = Call(request_body=bytes(backlog.GATHER_BYTES))
    for call in (Call(), large, large, large):
        waiting.add(call)
        assert groups.get(timeout=10) == [call]
    waiting.close()
