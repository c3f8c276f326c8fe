"""Joining runs of deltas must give the events that EventSource finds in the untouched stream."""

import re

import httpx2
import pytest

from prefixwatch.collector.wire.framing import server_sent_events
from prefixwatch.collector.wire.values import parse
from tests.support.wire import MESSAGE, sse, stream_events

STREAM = sse(stream_events(MESSAGE))
LAYOUTS = {
    "plain": STREAM,
    "CRLF": STREAM.replace(b"\n", b"\r\n"),
    "CR": STREAM.replace(b"\n", b"\r"),
    "no space": STREAM.replace(b"data: ", b"data:"),
    "no names": re.sub(rb"event: .*\n", b"", STREAM),
    "mixed line ends": STREAM.replace(b"\n\n", b"\r\n\n"),
    "comments": STREAM.replace(b"\n\n", b"\n\n: {}\n\n"),
    "ids": STREAM.replace(b"\n\n", b"\nid: 4\n\n"),
    "data on two lines": STREAM.replace(b', "delta"', b',\ndata: "delta"'),
    "a malformed delta": STREAM.replace(b'"Hmm"', b'"Hmm'),
    "both": STREAM.replace(b', "delta"', b',\ndata: "delta"').replace(b'"Hmm"', b'"Hmm'),
    "not UTF-8": STREAM.replace(b"Hmm", b"H\xffm"),
}


def one_by_one(body):
    headers, request = {"content-type": "text/event-stream"}, httpx2.Request("POST", "/")
    response = httpx2.Response(200, headers=headers, content=body, request=request)
    return [parse(event.data.encode()) for event in httpx2.EventSource(response)]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_stream_gives_the_same_events_wherever_it_is_cut(layout):
    stream = LAYOUTS[layout]
    assert len(server_sent_events(stream)) == len(list(stream_events(MESSAGE)))
    for end in range(len(stream) + 1):
        found, expected = server_sent_events(stream[:end]), one_by_one(stream[:end])
        assert list(filter(None, found)) == list(filter(None, expected))
