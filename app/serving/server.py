"""Everything in one process: receiver, store, analysis, notifier and API."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from prometheus_client import CollectorRegistry, ProcessCollector

from prefixwatch.alerts.notifier import Notifier
from prefixwatch.alerts.settings import Alerting
from prefixwatch.api.maintenance import add_maintenance
from prefixwatch.api.routes import add_api
from prefixwatch.collector.kafka.sink import KafkaSink
from prefixwatch.collector.receiver.endpoint import add_receiver
from prefixwatch.core.server.access import Access
from prefixwatch.core.server.kafka import Kafka
from prefixwatch.core.server.listen import Address, listen, local_url
from prefixwatch.core.server.service import application, serving
from prefixwatch.dashboards.page import add_page
from prefixwatch.processors.kafka.consumer import Consumer
from prefixwatch.processors.pipeline.processor import Pipeline
from prefixwatch.processors.store.database import Database
from prefixwatch.serving.runbook_page import add_runbooks
from prefixwatch.sources.storage import Storage


@dataclass(frozen=True)
class Server:
    url: str
    database: Database
    pipeline: Pipeline


@contextmanager
def run_server(
    storage: Storage,
    address: str = "127.0.0.1:0",
    *,
    token: str | None = None,
    admin_token: str | None = None,
    alerting: Alerting | None = None,
    retention_days: int | None = None,
    kafka: Kafka | None = None,
    receive: bool = True,
) -> Iterator[Server]:
    """Serves from background threads. Leaving it analyses, and tries to notify, all it accepted."""
    alerting = alerting or Alerting()
    access = Access(token, admin_token, alerting.public_url)
    metrics = CollectorRegistry()
    ProcessCollector(registry=metrics)
    with ExitStack() as stack:
        # A `process` takes no spans, so it may face a network with the admin token alone.
        guard = token if receive else token or admin_token
        listener = stack.enter_context(listen(Address.parse(address), guard))
        url = local_url(listener)
        database = stack.enter_context(storage.open_for_processing(retention_days))
        notifier = stack.enter_context(Notifier(database, alerting, url, metrics))
        pipeline = stack.enter_context(Pipeline(database, metrics, notifier.wake))
        consumer = stack.enter_context(Consumer(kafka, pipeline, metrics)) if kafka else None
        health = (consumer or pipeline).health
        notifier.watch(health, lambda: pipeline.errors)

        app = application(access, metrics, health)
        if receive:
            sink = stack.enter_context(KafkaSink(kafka, metrics)) if kafka else None
            add_receiver(app, sink.store if sink else pipeline.receive, metrics)
        add_api(app, database)
        add_maintenance(app, pipeline)
        add_page(app, database, access)
        add_runbooks(app)
        stack.enter_context(serving(app, listener))
        if database.embedded:
            storage.address_file.write_text(url)
            stack.callback(storage.address_file.unlink, missing_ok=True)
        yield Server(url, database, pipeline)
