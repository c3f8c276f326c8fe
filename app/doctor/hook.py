"""From an application with this environment to its endpoint."""

import secrets
import time
from collections.abc import Iterator
from contextlib import closing

from prefixwatch.collector.export.destination import Destination
from prefixwatch.collector.export.keys import Keys
from prefixwatch.collector.export.resource import ProcessResource
from prefixwatch.collector.export.spans import finished_spans
from prefixwatch.core.exchange import Exchange
from prefixwatch.doctor import Check

_FIXES = {
    "away": "Start `prefixwatch serve` or `collect`, and set PREFIXWATCH_ENDPOINT to its URL.",
    "busy": "The server's log says what it cannot reach.",
}


def check_settings() -> Iterator[Check]:
    resource = ProcessResource().attributes()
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
    keys = Keys(Destination())
    if not (keys.setting or keys.token or keys.one_machine):
        yield Check(
            "hook",
            "warn",
            "there is no PREFIXWATCH_KEY or token, so digests are keyed by the API key",
            "Give every replica the same PREFIXWATCH_KEY if their API keys differ or rotate, "
            "or if they use Bedrock or Vertex.",
        )


def send_probe() -> tuple[Check, int | None]:
    """Also gives the key of the span that was accepted. As a token count, it is in no total."""
    destination, key = Destination(), secrets.randbits(56) + 1
    if destination.turned_off_by:
        fix = "Set PREFIXWATCH_ENDPOINT, which that variable does not affect."
        return Check("endpoint", "fail", f"{destination.turned_off_by} stops all spans", fix), None
    probe = Exchange(
        key=key,
        operation="count_tokens",
        status=200,
        time_ns=time.time_ns(),
        service="prefixwatch-doctor",
    )
    with closing(destination.connector()()) as connection:
        failure = connection.send(list(finished_spans([probe])))
    if failure:
        fix = _FIXES.get(
            failure.kind, "Give PREFIXWATCH_ENDPOINT and PREFIXWATCH_TOKEN the server's values."
        )
        return Check("endpoint", "fail", f"{destination.name}: {failure.problem}", fix), None
    return Check("endpoint", "ok", f"{destination.name} took a test span"), key
