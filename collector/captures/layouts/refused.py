"""Files that are about Claude's traffic but cannot give a verdict, and what to save instead."""

import re
from collections.abc import Mapping

from msgspec import Raw

from prefixwatch.collector.captures.position import NoVerdict

# A flow is a tnetstring: its length, and then the length and the name of its first member.
_MITMPROXY = re.compile(rb"\d+:\d+:\w+;")
_SESSION_IDS = ("sessionId", "session_id", "parentUuid")


def refuse_file(head: bytes) -> None:
    if _MITMPROXY.match(head):
        raise NoVerdict(
            "it holds mitmproxy's flows. Export them as HAR: "
            "mitmdump -nr FLOWS --set hardump=calls.har"
        )


def refuse_record(members: Mapping[str, Raw]) -> None:
    if {"type", "message"} <= members.keys() and not members.keys().isdisjoint(_SESSION_IDS):
        raise NoVerdict(
            "it is an agent's own transcript, which lacks the requests as they were sent. Record "
            "those with `prefixwatch proxy --capture calls.jsonl` and ANTHROPIC_BASE_URL"
        )
    if b'"matchKey"' in bytes(members.get("entries", b"")):
        raise NoVerdict(
            "its layout is unknown: it looks like a cassette of Braintrust's own tests. Record "
            "the calls with `prefixwatch proxy --capture calls.jsonl`, or as HAR"
        )
