import logging

import click

from prefixwatch.alerts.settings import Alerting
from prefixwatch.cli.alert_options import alert_options
from prefixwatch.cli.kafka_options import kafka_options
from prefixwatch.cli.options import retention_option, setting, storage_options, token
from prefixwatch.core.kafka import Kafka
from prefixwatch.core.service import log_to_stderr, stop_signal
from prefixwatch.server import run_server
from prefixwatch.storage import Storage

log = logging.getLogger(__name__)


@click.command("serve")
@setting("--listen", metavar="HOST:PORT", default="127.0.0.1:4318", show_default=True)
@alert_options
@storage_options
@retention_option
@kafka_options
def command(
    listen: str,
    alerting: Alerting,
    storage: Storage,
    retention_days: int | None,
    kafka: Kafka | None,
) -> None:
    """Receive spans, name the edit behind each mismatch, and alert.

    To listen on anything but loopback, set PREFIXWATCH_TOKEN.
    """
    log_to_stderr()
    with run_server(
        storage,
        listen,
        token=token(),
        alerting=alerting,
        retention_days=retention_days,
        kafka=kafka,
    ) as server:
        wait_for_stop = stop_signal()
        place = "ClickHouse" if storage.clickhouse else storage.folder
        log.info("Listening on %s, storing in %s", server.url, place)
        wait_for_stop()
        log.info("Finishing what was accepted")
