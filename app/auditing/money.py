"""An audit's totals, its opportunities and its ranked savings."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property

from prefixwatch.core.exchange import Exchange
from prefixwatch.core.findings import CacheMiss
from prefixwatch.processors.analysis.cache import savings
from prefixwatch.processors.analysis.cache.calendar import Calendar, Run
from prefixwatch.processors.analysis.cache.cells import Cell
from prefixwatch.processors.analysis.cache.in_memory import replay_all
from prefixwatch.processors.analysis.cache.opportunities import Missed
from prefixwatch.processors.analysis.cache.savings import (
    DroppedThinking,
    Opportunity,
    Saving,
)
from prefixwatch.processors.analysis.result import Findings
from prefixwatch.processors.prices.avoidable import is_avoidable
from prefixwatch.processors.prices.totals import Bills, Totals, covered, dollars


class Money:
    def __init__(
        self,
        exchanges: Sequence[Exchange],
        findings: Sequence[Findings],
        bills: Bills | None = None,
    ) -> None:
        """`bills` are those of these exchanges, if they have been worked out already."""
        self._exchanges, self._bills = exchanges, bills or Bills(exchanges)
        self._misses = [(f.exchange, f.cache_miss) for f in findings if f.cache_miss]
        missed = {e.key: Missed(m.cause, m.missed_tokens, m.wasted_usd) for e, m in self._misses}
        self._cells, self._prompt_tokens = replay_all(exchanges, missed)

    @cached_property
    def totals(self) -> Totals:
        return self._bills.totals(
            [miss for _, miss in self._misses],
            sum(cell.sums.further_usd for cell in self._cells),
            sum(cell.sums.further_tokens for cell in self._cells),
        )

    @cached_property
    def opportunities(self) -> list[tuple[Opportunity, Cell]]:
        return savings.opportunities(self._cells, self._calendar)

    @property
    def savings(self) -> list[Saving]:
        found = (opportunity for opportunity, _ in self.opportunities)
        return savings.ranked(self._measured(), found, self._calendar)

    @property
    def dropped_thinking(self) -> list[DroppedThinking]:
        return savings.dropped_thinking(self._cells)

    @property
    def sampled_share(self) -> float:
        sampled = sum(cell.sums.sampled_requests for cell in self._cells)
        return covered(sampled, sum(cell.sums.all_requests for cell in self._cells))

    @property
    def replayed_share(self) -> float:
        return covered(sum(cell.sums.replayed_tokens for cell in self._cells), self._prompt_tokens)

    @cached_property
    def _calendar(self) -> Calendar:
        times: dict[tuple[str, str, str], list[int]] = defaultdict(list)
        for e in self._exchanges:
            if time := e.time_ns // 10**9:
                times[e.service, e.environment, e.version].append(time)
        runs: dict[tuple[str, str], dict[str, Run]] = defaultdict(dict)
        for (service, environment, version), each in times.items():
            runs[service, environment][version] = Run(min(each), max(each), len(each))
        return Calendar(runs, max(map(max, times.values()), default=0))

    def _measured(self) -> Iterator[Saving]:
        groups: dict[object, list[tuple[Exchange, CacheMiss]]] = defaultdict(list)
        for e, miss in self._misses:
            if not is_avoidable(miss.cause, miss.edit):
                continue
            sender = e.service, e.environment, e.call_site
            groups[sender, miss.cause, miss.edit, miss.parameter].append((e, miss))
        for group in groups.values():
            last, miss = group[-1]
            priced = [each.wasted_usd for _, each in group if each.wasted_usd is not None]
            yield Saving(
                kind=miss.cause,
                measured=True,
                saving_usd=dollars(sum(priced)) if priced else None,
                requests=len(group),
                tokens=sum(each.missed_tokens for _, each in group),
                service=last.service,
                environment=last.environment,
                since_version=group[0][0].version,
                version=last.version,
                model=last.model,
                call_site=last.call_site,
                request_id=last.request_id,
                detail=savings.miss_detail(miss.edit, miss.first_changed, miss.detail),
                fix=miss.fix,
            )
