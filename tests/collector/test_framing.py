"""A stream must give the events that EventSource or botocore finds in it."""

import re

import httpx2
import pytest
from botocore.eventstream import EventStreamBuffer

from prefixwatch.collector.wire.framing import aws_events, server_sent_events
from prefixwatch.collector.wire.values import parse
from tests.support.wire import MESSAGE, aws_frame, sse, stream_events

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


# True, false, a byte, a short, an integer, a long, bytes, a timestamp and a UUID.
VALUES = {0: b"", 1: b"", 2: b"1", 3: b"12", 4: b"1234", 5: b"12345678", 6: b"\0\2\xff\xfe"}
VALUES |= {8: bytes(8), 9: bytes(16)}
OTHER_HEADERS = b"".join(b"\2h%d%c%b" % (kind, kind, value) for kind, value in VALUES.items())
AWS_STREAM = aws_frame("a", {"n": 1}) + aws_frame("b", {"n": 2}, more_headers=OTHER_HEADERS)


def test_an_aws_stream_gives_what_botocore_reads_wherever_it_is_cut():
    for end in range(len(AWS_STREAM) + 1):
        buffer = EventStreamBuffer()
        buffer.add_data(AWS_STREAM[:end])
        expected = [(event.headers[":event-type"], parse(event.payload)) for event in buffer]
        assert list(aws_events(AWS_STREAM[:end])) == expected
    assert len(expected) == 2


def test_an_aws_stream_ends_at_a_damaged_event():
    first = len(aws_frame("a", {"n": 1}))
    for at in range(first, len(AWS_STREAM)):
        damaged = AWS_STREAM[:at] + bytes([AWS_STREAM[at] ^ 1]) + AWS_STREAM[at + 1 :]
        assert list(aws_events(damaged)) == [("a", {"n": 1})]
