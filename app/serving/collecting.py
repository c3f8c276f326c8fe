"""The half of `serve` before Kafka."""

from collections.abc import Iterator
from contextlib import contextmanager

from prometheus_client import CollectorRegistry, ProcessCollector

from prefixwatch.collector.kafka.sink import KafkaSink
from prefixwatch.collector.receiver.endpoint import add_receiver
from prefixwatch.core.server.access import Access
from prefixwatch.core.server.kafka import Kafka
from prefixwatch.core.server.listen import Address, listen, local_url
from prefixwatch.core.server.service import application, serving


@contextmanager
def run_collector(
    kafka: Kafka,
    address: str = "127.0.0.1:0",
    token: str | None = None,
    admin_token: str | None = None,
) -> Iterator[str]:
    """Gives its URL. On leaving, requests under way are answered first."""
    access, metrics = Access(token, admin_token), CollectorRegistry()
    ProcessCollector(registry=metrics)
    with listen(Address.parse(address), token) as listener, KafkaSink(kafka, metrics) as sink:
        app = application(access, metrics, sink.health)
        add_receiver(app, sink.store, metrics)
        url = local_url(listener)
        with serving(app, listener):
            yield url
