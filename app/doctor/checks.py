"""Every check, in the order in which a span travels.

It runs in an application's environment, so only Kafka, Grafana and test alerts may need the server
extra.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from prefixwatch.alerts.settings import Alerting
from prefixwatch.core import settings
from prefixwatch.core.errors import SetupError
from prefixwatch.core.tokens import ADMIN
from prefixwatch.doctor import Check
from prefixwatch.doctor.clients import check_clients
from prefixwatch.doctor.hook import check_settings, send_probe
from prefixwatch.doctor.pipeline import await_probe, check_notifier, check_pipeline
from prefixwatch.sources.remote import Denied
from prefixwatch.sources.source import Source

if TYPE_CHECKING:
    from prefixwatch.core.server.kafka import Kafka


def run_checks(
    source: Source,
    kafka: "Kafka | None",
    alerting: Alerting,
    wait: float,
    test_alert: bool,
    grafana_url: str | None,
) -> Iterator[Check]:
    yield from check_settings()
    yield from check_clients()
    sent, probe = send_probe()
    yield sent
    if kafka:
        from prefixwatch.doctor.queue import check_kafka

        yield from check_kafka(kafka)
    else:
        yield Check("kafka", "skip", "--kafka is not set")
    try:
        status = await_probe(_or_the_endpoint(source), probe, wait)
    except Denied as error:
        if source.admin_token:
            yield Check("database", "fail", str(error))
        else:
            # This is usual in an application's environment, and no link need be broken.
            found = "not checked, nor are the processors, traffic and alerts"
            fix = f"Set {ADMIN} to the server's for this command. Applications do not need it."
            yield Check("database", "warn", found, fix)
    except SetupError as error:
        fix = "In a fleet, pass --clickhouse, or --server with the URL of a `process`."
        yield Check("database", "fail", str(error), "" if source.storage.clickhouse else fix)
    else:
        yield from check_pipeline(status, probe)
        yield from check_notifier(status, bool(grafana_url))
    if grafana_url:
        from prefixwatch.doctor.grafana import check_grafana

        yield from check_grafana(grafana_url, settings.read("GRAFANA_TOKEN"))
    if test_alert:
        from prefixwatch.doctor.alerting import send_test_alerts

        yield from send_test_alerts(alerting)


def _or_the_endpoint(source: Source) -> Source:
    """Even when it is down: the default folder says nothing about that endpoint."""
    named = source.server or source.storage.data or source.storage.clickhouse
    return source if named else replace(source, server=settings.read("ENDPOINT"))
