"""A processor's record of its health and of how far it has got, from which another can go on."""

import socket
import threading
import time
from collections import Counter
from collections.abc import Sequence

from prometheus_client import CollectorRegistry, Gauge
from prometheus_client import Counter as Metric

from prefixwatch.processors.store.database import Database
from prefixwatch.processors.store.disk import Disk
from prefixwatch.processors.store.findings import timestamp
from prefixwatch.processors.store.window import Window

HEARTBEAT_SECONDS = 10

COUNTS = {
    "spans": "Spans stored, redeliveries included.",
    "dead_letters": "OTLP requests or Kafka records that could not be read.",
    "refusals": "Writes left for the sender to retry: storing failed or analysis was behind.",
    "analysis_errors": "Requests whose fingerprints the analysis could not read.",
    "expired_records": "Records that Kafka deleted before they were read.",
}


class Heartbeat:
    def __init__(self, database: Database, writer: int, metrics: CollectorRegistry) -> None:
        self._database, self._writer = database, writer
        self._lock = threading.Lock()
        self._written = -float("inf")
        self._reported: Counter[str] = Counter()
        self._metrics = {
            name: Metric(f"prefixwatch_{name}", text, registry=metrics)
            for name, text in COUNTS.items()
        }
        self.totals = Counter(dict.fromkeys(COUNTS, 0))
        self.backlog = 0
        """Records that wait upstream, in Kafka. Whoever feeds the pipeline sets it."""
        self.upstream_lag = 0.0
        """How long the oldest of them has waited, in seconds."""
        self.disk = Disk()
        self.damaged_parts = 0
        """How many damaged parts lie set aside."""
        for name, text, value in (
            ("backlog", "Records waiting in Kafka.", lambda: self.backlog),
            ("disk_free_bytes", "Of the database's disk; 0 if unknown.", lambda: self.disk.free),
            ("damaged_parts", "Unreadable parts that lie set aside.", lambda: self.damaged_parts),
        ):
            Gauge(f"prefixwatch_{name}", text, registry=metrics).set_function(value)

    def count(self, name: str, amount: int = 1) -> None:
        self.totals[name] += amount
        self._metrics[name].inc(amount)

    @property
    def overdue(self) -> bool:
        return time.monotonic() - self._written > 1.5 * HEARTBEAT_SECONDS

    def write(
        self, settled_until: int, lag_seconds: float, failing: Sequence[str], closed: bool
    ) -> None:
        with self._lock:
            totals, began = self.totals.copy(), time.monotonic()
            row = {
                "writer": self._writer,
                "host": socket.gethostname(),
                "settled_until": timestamp(settled_until),
                "closed": closed,
                "lag_seconds": lag_seconds,
                "backlog": self.backlog,
                "failing": failing,
                "disk_free_bytes": self.disk.free,
                "disk_total_bytes": self.disk.total,
                "disk_low": self.disk.low,
                "damaged_parts": self.damaged_parts,
            }
            self._database.insert("heartbeats", [row | (totals - self._reported)])
            self._reported, self._written = totals, began


def abandoned(database: Database, writer: int, silent_seconds: float) -> list[Window]:
    """What other processors may have stored and left unfinished before they fell silent."""
    rows = database.tuples(
        """
        SELECT writer, toUnixTimestamp64Micro(argMax(settled_until, time)),
            toUnixTimestamp64Micro(now64(6))
        FROM heartbeats WHERE writer != {writer:UInt64} GROUP BY writer
        HAVING NOT argMax(closed, time) AND max(time) <= now64(6) - {silent:Float64}
        """,
        writer=writer,
        silent=silent_seconds,
    )
    return [Window(*row) for row in rows]


def mark_adopted(database: Database, window: Window) -> None:
    """The record is dated at the window's end, so a processor that was only slow overrules it."""
    until = timestamp(window.until)
    row = {"time": until, "writer": window.writer, "settled_until": until}
    database.insert("heartbeats", [row | {"closed": True, "adopted": True}])
