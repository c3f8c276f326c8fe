import os
from collections.abc import Iterator
from dataclasses import replace

import click

from prefixwatch.alerts.settings import Alerting
from prefixwatch.cli.alert_options import alert_options
from prefixwatch.cli.kafka_options import kafka_options
from prefixwatch.cli.options import setting, source_options
from prefixwatch.collector.export.destination import Destination
from prefixwatch.core.errors import SetupError
from prefixwatch.core.kafka import Kafka
from prefixwatch.doctor import Check
from prefixwatch.doctor.alerting import check_grafana, check_notifier, send_test_alerts
from prefixwatch.doctor.hook import check_settings, send_probe
from prefixwatch.doctor.pipeline import await_probe, check_pipeline
from prefixwatch.doctor.queue import check_kafka
from prefixwatch.finding_text import one_line
from prefixwatch.source import Source

_COLOURS = {"ok": "green", "warn": "yellow", "fail": "red", "skip": None}


@click.command("doctor")
@click.option(
    "--wait",
    type=click.FloatRange(0),
    metavar="SECONDS",
    default=20,
    show_default=True,
    help="How long the test span may take to reach the database.",
)
@click.option("--test-alert", is_flag=True, help="Send one to each contact. It may page someone.")
@setting("--grafana-url", metavar="URL", help="Check Grafana, with PREFIXWATCH_GRAFANA_TOKEN.")
@source_options
@kafka_options
@alert_options
def command(
    wait: float,
    test_alert: bool,
    grafana_url: str | None,
    source: Source,
    kafka: Kafka | None,
    alerting: Alerting,
) -> None:
    """Follow a test span from this environment to the database, and say what to fix.

    Run it with the application's environment. It exits with 1 if a link is broken.
    """

    def checks() -> Iterator[Check]:
        yield from check_settings()
        sent, probe = send_probe()
        yield sent
        yield from check_kafka(kafka)
        try:
            status = await_probe(_or_the_endpoint(source), probe, wait)
        except SetupError as error:
            fix = "In a fleet, pass --clickhouse, or --server with the URL of a `process`."
            yield Check("database", "fail", str(error), "" if source.storage.clickhouse else fix)
        else:
            yield from check_pipeline(status, probe)
            yield from check_notifier(status["contacts"], bool(grafana_url))
        if grafana_url:
            yield check_grafana(grafana_url, os.environ.get("PREFIXWATCH_GRAFANA_TOKEN"))
        if test_alert:
            yield from send_test_alerts(alerting)

    broken = False
    for check in checks():
        verdict = click.style(f"{check.verdict:6}", fg=_COLOURS[check.verdict])
        click.echo(f"{verdict}{check.link:11}{one_line(check.found)}")
        if check.fix:
            click.echo(f"{'':17}{check.fix}")
        broken |= check.verdict == "fail"
    raise SystemExit(int(broken))


def _or_the_endpoint(source: Source) -> Source:
    """Never an OTEL_ endpoint, which must not be sent the token."""
    named = source.server or source.storage.data or source.storage.clickhouse
    if named or not os.environ.get("PREFIXWATCH_ENDPOINT", "").strip():
        return source
    return replace(source, server=Destination().name.removesuffix("/v1/traces"))
