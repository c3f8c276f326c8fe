"""The options of `serve` and `process`, and the server that both run with them."""

import logging
from typing import Any

from prefixwatch.alerts.settings import Alerting
from prefixwatch.cli.alert_options import alert_options
from prefixwatch.cli.interpreter import tune_for_the_pipeline
from prefixwatch.cli.kafka_options import kafka_options
from prefixwatch.cli.options import Function, admin_token, retention_option, storage_options, token
from prefixwatch.cli.running import wait_until_stopped
from prefixwatch.core.log import log_to_stderr

log = logging.getLogger(__name__)


def server_options(command: Function) -> Function:
    """Passes `run_server`'s `alerting`, `storage`, `retention_days` and `kafka`."""
    return alert_options(storage_options(retention_option(kafka_options(command))))


def serve(doing: str, alerting: Alerting, **settings: Any) -> None:
    from prefixwatch.serving.server import run_server

    log_to_stderr()
    with run_server(
        token=token(), admin_token=admin_token(), alerting=alerting, **settings
    ) as server:
        tune_for_the_pipeline()
        if token() and not admin_token():
            log.warning(
                "The page, the API and the metrics are closed. PREFIXWATCH_TOKEN only sends spans: "
                "set PREFIXWATCH_ADMIN_TOKEN to a second secret to open them."
            )
        if not alerting.contacts:
            log.warning(
                "No alert will be sent, unless by Grafana. Name a contact with --webhook, --slack "
                "or PREFIXWATCH_PAGERDUTY_KEY."
            )
        wait_until_stopped(server.url, doing)
