import logging

import click

from prefixwatch.alerts.settings import Alerting
from prefixwatch.cli.alert_options import alert_options
from prefixwatch.cli.kafka_options import kafka_options, required
from prefixwatch.cli.options import retention_option, setting, storage_options, token
from prefixwatch.core.errors import SetupError
from prefixwatch.core.kafka import Kafka
from prefixwatch.core.service import log_to_stderr, stop_signal
from prefixwatch.core.times import parse_time
from prefixwatch.processors.store.reprocess import reprocess
from prefixwatch.server import run_server
from prefixwatch.storage import Storage, naming_database_errors

log = logging.getLogger(__name__)


@click.command("process")
@setting("--listen", metavar="HOST:PORT", default="127.0.0.1:4320", show_default=True)
@click.option(
    "--reprocess",
    "since",
    metavar="SINCE",
    help="Work out findings again from the spans stored since then (7d, 2027-01-02), and exit.",
)
@alert_options
@storage_options
@retention_option
@kafka_options
def command(
    listen: str,
    alerting: Alerting,
    since: str | None,
    storage: Storage,
    retention_days: int | None,
    kafka: Kafka | None,
) -> None:
    """Read spans from Kafka into ClickHouse, and name the edit behind each mismatch.

    Run up to one copy for each partition. Each serves health, metrics, the API and the page.
    To listen on anything but loopback, set PREFIXWATCH_TOKEN.
    """
    log_to_stderr()
    if since:
        _reprocess(storage, since)
        return
    kafka = required(kafka)
    if not (storage.clickhouse or storage.data):
        # Or each copy would quietly keep its share of the spans to itself.
        raise SetupError("Name the database with --clickhouse URL, or PREFIXWATCH_CLICKHOUSE.")
    with run_server(
        storage,
        listen,
        token=token(),
        alerting=alerting,
        retention_days=retention_days,
        kafka=kafka,
        receive=False,
    ) as server:
        wait_for_stop = stop_signal()
        log.info("Listening on %s, reading %s as group %s", server.url, kafka.topic, kafka.group)
        wait_for_stop()
        log.info("Finishing the batch under way")


def _reprocess(storage: Storage, since: str) -> None:
    try:
        start = parse_time(since)
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--reprocess") from error
    with storage.open_for_processing() as database, naming_database_errors():
        click.echo(f"Reprocessed {reprocess(database, start):,} spans.")
