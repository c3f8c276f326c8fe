"""Runs calls through the span builder and the analysis, in this process."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import msgspec

from prefixwatch.collector.builder import Builder, Call
from prefixwatch.collector.captures.jsonl import Source
from prefixwatch.collector.wire.routes import find_route
from prefixwatch.core.exchange import Exchange
from prefixwatch.core.findings import PREFIX_MISMATCH
from prefixwatch.processors.analysis.driver import analyse
from prefixwatch.processors.analysis.links import order
from prefixwatch.processors.analysis.pool import MemoryPool
from prefixwatch.processors.analysis.result import Findings
from prefixwatch.processors.analysis.routine import is_routine
from prefixwatch.processors.prices.totals import Totals, totals_of

# These fingerprints never leave the process, so their key need not be secret.
_KEY = "audit"


@dataclass
class Audit:
    pool: MemoryPool = field(default_factory=MemoryPool)
    exchanges: list[Exchange] = field(default_factory=list)
    sources: dict[int, Source] = field(default_factory=dict)
    """By request key."""
    findings: list[Findings] = field(default_factory=list)
    claude_calls: int = 0

    @classmethod
    def of(cls, calls: Iterable[tuple[Source, Call]]) -> "Audit":
        audit, builder, seen = cls(), Builder(_KEY), set()
        for position, (source, call) in enumerate(calls):
            if call.identity in seen:
                continue
            seen.add(call.identity)
            audit.claude_calls += find_route(call.method, call.url) is not None
            call.span_id = f"{position:016x}"
            for exchange in builder.build(call):
                audit.exchanges.append(exchange)
                audit.pool.add(exchange)
                audit.sources.setdefault(exchange.key, source)
        unusual = (exchange for exchange in audit.exchanges if not is_routine(exchange, audit.pool))
        audit.findings = sorted(analyse(unusual, audit.pool), key=lambda f: order(f.exchange))
        return audit

    @property
    def failed(self) -> bool:
        return any(m.reason == PREFIX_MISMATCH for f in self.findings for m in f.mismatches)

    @cached_property
    def totals(self) -> Totals:
        return totals_of(self.exchanges, (f.cache_miss for f in self.findings if f.cache_miss))

    def as_json(self) -> dict[str, Any]:
        found = self.findings
        return {
            "mismatches": [self._record(f, m) for f in found for m in f.mismatches],
            "warnings": [self._record(f, w) for f in found for w in f.warnings],
            "cache_misses": [self._record(f, f.cache_miss) for f in found if f.cache_miss],
            "totals": msgspec.to_builtins(self.totals),
        }

    def _record(self, findings: Findings, finding: msgspec.Struct) -> dict[str, Any]:
        exchange = findings.exchange
        record: dict[str, Any] = self.sources[exchange.key]._asdict() | msgspec.to_builtins(finding)
        if producer := self.sources.get(record.pop("producer_key", 0)):
            record |= {"producer_file": producer.file, "producer_line": producer.line}
        return record | {"model": exchange.model, "request_id": exchange.request_id}
