"""From an application with this environment to its endpoint."""

import os
import secrets
import time
from collections.abc import Iterator

from prefixwatch.collector.call import Call
from prefixwatch.collector.export.destination import Destination, ExportError
from prefixwatch.collector.export.resource import Resource
from prefixwatch.collector.export.spans import encode_request, encode_span
from prefixwatch.core.exchange import Exchange
from prefixwatch.doctor import Check


def check_settings() -> Iterator[Check]:
    resource = Resource().attributes("", "", 0)
    if version := resource.get("service.version"):
        yield Check("hook", "ok", f"spans are from {resource['service.name']} {version}")
    else:
        yield Check(
            "hook",
            "warn",
            "this environment names no deploy",
            "For the application, set OTEL_SERVICE_NAME and "
            "OTEL_RESOURCE_ATTRIBUTES=service.version=VERSION.",
        )
    if not os.environ.get("PREFIXWATCH_KEY"):
        yield Check(
            "hook",
            "warn",
            "PREFIXWATCH_KEY is not set, so digests are keyed by the API key",
            "Give every replica the same one if their API keys differ or rotate, "
            "or if they use Bedrock or Vertex.",
        )


def send_probe() -> tuple[Check, int | None]:
    """Also gives the key of the span that was accepted. As a token count, it is in no total."""
    destination, key = Destination(), secrets.randbits(56) + 1
    probe = Exchange(key=key, operation="count_tokens", status=200, time_ns=time.time_ns())
    request = encode_request(
        [({"service.name": "prefixwatch-doctor"}, [encode_span(Call(), probe)])]
    )
    try:
        destination.post(request)
    except ExportError as error:
        fix = (
            "Start `prefixwatch serve` or `collect`, and set PREFIXWATCH_ENDPOINT to its URL. "
            "If it answers 503, its log says what it cannot reach."
        )
        return Check("endpoint", "fail", f"{destination.name}: {error}", fix), None
    return Check("endpoint", "ok", f"{destination.name} took a test span"), key
