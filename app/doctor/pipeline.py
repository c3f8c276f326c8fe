"""From the endpoint to the database, and what it knows of recent traffic and notifiers."""

import time
from collections.abc import Iterator, Mapping
from typing import Any

from prefixwatch.doctor import Check
from prefixwatch.sources.source import Source

LAGGING_SECONDS = 60

_TROUBLES = {
    "without_beta": (
        "requests lacked the beta that reports mismatches",
        "Use `prefixwatch run --add-beta`, instrument(add_beta=True), or the proxy's --add-beta.",
    ),
    "dropped_spans": (
        "spans were dropped by hooks",
        "The endpoint was away or too slow. The application's log says which.",
    ),
    "not_comparable": (
        "requests could not be compared, since their spans have different keys",
        "Give every replica the same PREFIXWATCH_TOKEN or PREFIXWATCH_KEY.",
    ),
    "producer_unseen": (
        "mismatches have a producer that sent no span",
        "Instrument every service that takes part in those conversations.",
    ),
}


def await_probe(source: Source, probe: int | None, seconds: float) -> Mapping[str, Any]:
    """The pipeline's status, once it has the probe or the time is up. Raises SetupError."""
    deadline = time.monotonic() + seconds
    while True:
        status: Mapping[str, Any] = source.get("/api/status", probe=str(probe or 0))
        if not probe or status["probe_stored"] or time.monotonic() > deadline:
            return status
        time.sleep(0.3)


def check_pipeline(status: Mapping[str, Any], probe: int | None) -> Iterator[Check]:
    if status["probe_stored"]:
        yield Check("database", "ok", "the test span arrived")
    elif probe:
        fix = "Check that the endpoint leads to this database, and that nothing samples on the way."
        yield Check("database", "fail", "the test span did not arrive in time", fix)
    else:
        yield Check("database", "ok", "it answers")

    if not (processors := status["processors"]):
        fix = "Start `prefixwatch serve` or `process` on this database."
        yield Check("processor", "fail", "none is running", fix)
    else:
        lag = max(processor["lag_seconds"] for processor in processors)
        backlog = sum(processor["backlog"] for processor in processors)
        found = f"{len(processors)} running, {lag:.1f} s and {backlog:,} records behind"
        if lag > LAGGING_SECONDS:
            yield Check("processor", "warn", found, "Add processors, or CPU for ClickHouse.")
        else:
            yield Check("processor", "ok", found)

    for trouble in status["troubles"]:
        yield Check("storage", "fail", trouble["what"], trouble["fix"])

    if status["requests"]:
        yield Check("traffic", "ok", f"{status['requests']:,} requests in the last hour")
    else:
        fix = "Call prefixwatch.instrument() in the application, or use `prefixwatch proxy`."
        yield Check("traffic", "warn", "no request in the last hour", fix)
    for name, (what, fix) in _TROUBLES.items():
        if status[name]:
            yield Check("traffic", "warn", f"{status[name]:,} {what}", fix)


def check_notifier(status: Mapping[str, Any], has_grafana: bool) -> Iterator[Check]:
    failing = [state for state in status["contact_states"] if state["error"]]
    for state in failing:
        since = state["failing_since"][:19].replace("T", " ")
        found = f"{state['contact']} has taken no alert since {since} UTC: {state['error']}"
        fix = "Check its URL or key. What it is owed is sent once it takes alerts again."
        yield Check("alerts", "fail", found, fix)
    if well := [state["contact"] for state in status["contact_states"] if not state["error"]]:
        yield Check("alerts", "ok", f"in the last hour, a notifier ran for {', '.join(well)}")
    elif not (failing or has_grafana):
        fix = "Give `serve` or `process` a --webhook. If Grafana alerts, pass --grafana-url."
        yield Check("alerts", "warn", "no notifier is running", fix)
