"""Runs calls through the span builder and the analysis, in this process."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import msgspec

from prefixwatch.auditing.money import Money
from prefixwatch.collector.captures.exchanges import Calls, Captured
from prefixwatch.collector.captures.position import Position
from prefixwatch.core.exchange import Exchange, order
from prefixwatch.core.findings import PREFIX_MISMATCH, Mismatch
from prefixwatch.processors.analysis.cache.savings import Opportunity
from prefixwatch.processors.analysis.driver import analyse
from prefixwatch.processors.analysis.lookup.pool import MemoryPool
from prefixwatch.processors.analysis.result import Findings
from prefixwatch.processors.analysis.routine import is_routine
from prefixwatch.processors.prices.totals import Bills

KEY = "audit"
"""These fingerprints never leave the process, so their key need not be secret."""


def find(exchanges: list[Exchange], pool: MemoryPool | None = None) -> list[Findings]:
    """For each request that has any, oldest first. A `pool` must hold these exchanges."""
    pool = pool or MemoryPool(exchanges)
    found = analyse((x for x in exchanges if not is_routine(x, pool)), pool)
    found = [f for f in found if f.mismatches or f.warnings or f.cache_miss]
    return sorted(found, key=lambda findings: order(findings.exchange))


@dataclass
class Audit:
    captured: Captured
    findings: list[Findings]
    bills: Bills | None = None

    @classmethod
    def of(cls, calls: Calls) -> "Audit":
        pool, bills = MemoryPool(), Bills()

        # What needs only one exchange is done as it arrives, and not after the last.
        def added(exchange: Exchange) -> None:
            pool.add(exchange)
            bills.add(exchange)

        captured = Captured(calls, KEY, added)
        return cls(captured, find(captured.exchanges, pool), bills)

    @property
    def failed(self) -> bool:
        return any(m.reason == PREFIX_MISMATCH for f in self.findings for m in f.mismatches)

    @cached_property
    def money(self) -> Money:
        return Money(self.captured.exchanges, self.findings, self.bills)

    def opportunities(self) -> list[tuple[Position, Opportunity]]:
        """Each with where its example is."""
        return [
            (self.captured.source(example), opportunity)
            for opportunity, cell in self.money.opportunities
            if (example := self.captured.request(cell.key))
        ]

    def source(self, findings: Findings) -> Position:
        return self.captured.source(findings.exchange)

    def producer(self, mismatch: Mismatch) -> Position | None:
        producer = self.captured.request(mismatch.producer_key)
        return self.captured.source(producer) if producer else None

    def incidents(self) -> list[list[tuple[Position, Mismatch]]]:
        """The requests of each incident. A new edit under an old incident stands on its own."""
        groups: dict[tuple[str, ...], list[tuple[Position, Mismatch]]] = {}
        for findings in self.findings:
            for mismatch in findings.mismatches:
                group = groups.setdefault((mismatch.incident, *mismatch.changes), [])
                group.append((self.source(findings), mismatch))
        return list(groups.values())

    def as_json(self) -> dict[str, Any]:
        found = self.findings
        return {
            "mismatches": [self._record(f, m) for f in found for m in f.mismatches],
            "warnings": [self._record(f, w) for f in found for w in f.warnings],
            "cache_misses": [self._record(f, f.cache_miss) for f in found if f.cache_miss],
            "opportunities": [
                source._asdict() | msgspec.to_builtins(each)
                for source, each in self.opportunities()
            ],
            "savings": msgspec.to_builtins(self.money.savings),
            "dropped_thinking": msgspec.to_builtins(self.money.dropped_thinking),
            "sampled_share": self.money.sampled_share,
            "replayed_share": self.money.replayed_share,
            "totals": msgspec.to_builtins(self.money.totals),
            "unanswered_requests": self.captured.unanswered,
        }

    def _record(self, findings: Findings, finding: msgspec.Struct) -> dict[str, Any]:
        exchange = findings.exchange
        record: dict[str, Any] = self.source(findings)._asdict() | msgspec.to_builtins(finding)
        record.pop("producer_key", None)
        if isinstance(finding, Mismatch) and (producer := self.producer(finding)):
            record |= {"producer_file": producer.file, "producer_line": producer.line}
        return record | {"model": exchange.model, "request_id": exchange.request_id}
