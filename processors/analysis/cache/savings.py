"""What could be saved, as `audit` and reports give it. Field names are the JSON that users get."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from math import hypot, sqrt
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from prefixwatch.core.money import usd
from prefixwatch.processors.analysis.cache.calendar import Calendar
from prefixwatch.processors.analysis.cache.cells import Cell, Sums, total
from prefixwatch.processors.analysis.cache.opportunities import TTL_CAUSES
from prefixwatch.processors.prices.totals import dollars

# The 95% point of Student's t, for the fewest conversations that a sample has.
_STANDARD_ERRORS = 2.05

T = TypeVar("T")


class Opportunity(Struct, kw_only=True):
    """What the replay found for one deploy. It is never counted as waste."""

    kind: str
    service: str
    version: str
    model: str
    tokens: int
    saving_usd: float | None
    detail: str
    fix: str
    monthly_usd: float | None
    """None also once a later version has replaced this one."""
    pace_days: float | None
    """The days over which `saving_usd` is spread to give `monthly_usd`."""
    error_usd: float
    """The 95% sampling error of `saving_usd`. It is 0 where every request was read."""
    includes_waste_usd: float
    """The part of `saving_usd` that `wasted_usd` has too: misses that a longer TTL ends."""
    cost_usd: float | None
    """For `resumed_cold`, what writing the prompts again cost."""
    requests: int
    environment: str
    call_site: str
    request_id: str
    """An example."""


class Saving(Struct, kw_only=True):
    """One change to one call site, and what it is worth."""

    kind: str
    """The cause of a miss, or the kind of an opportunity."""
    measured: bool
    """True for misses, which were paid for. An opportunity comes from the replay."""
    monthly_usd: float | None = None
    """None where the model has no price, the requests have no time, or it is already fixed."""
    pace_days: float | None = None
    """The days over which `saving_usd` is spread to give `monthly_usd`."""
    saving_usd: float | None
    error_usd: float = 0.0
    requests: int
    tokens: int
    service: str
    environment: str
    since_version: str
    version: str
    """The latest deploy that has it."""
    model: str
    call_site: str
    request_id: str
    """An example."""
    detail: str
    fix: str
    fixed_in: str = ""
    """A later version that runs without it, now that `version` has stopped."""


class DroppedThinking(Struct, kw_only=True):
    """The mean turn whose thinking was dropped, beside the mean turn that kept its thinking."""

    service: str
    turns: int
    output_tokens: float
    seconds: float | None
    healthy_turns: int
    healthy_output_tokens: float | None
    healthy_seconds: float | None


def opportunities(cells: Iterable[Cell], calendar: Calendar) -> list[tuple[Opportunity, Cell]]:
    """Each with its example. The largest saving comes first."""
    found = []
    for members in _grouped(
        (cell for cell in cells if cell.kind),
        lambda c: (c.service, c.environment, c.version, c.model, c.call_site, c.kind, c.fix),
    ):
        sums = total(cell.sums for cell in members)
        # A range may hold only the requests that pay for a plan, and none that gain by it.
        if sums.saving_usd < 0:
            continue
        example = max(members, key=lambda cell: (cell.sums.saving_usd, cell.sums.tokens))
        saving = None if sums.unpriced >= sums.requests else dollars(sums.saving_usd)
        cost = f"; writing them again cost {usd(sums.cost_usd)}" if sums.cost_usd else ""
        deploy = example.service, example.environment, example.version
        is_replaced = calendar.fixed_in(*deploy, example.version, round(sums.requests))
        pace = calendar.pace(None if is_replaced else saving, *deploy)
        opportunity = Opportunity(
            kind=example.kind,
            service=example.service,
            version=example.version,
            model=example.model,
            tokens=max(round(sums.tokens), 0),
            saving_usd=saving,
            detail=example.detail + cost,
            fix=example.fix,
            monthly_usd=pace.monthly_usd,
            pace_days=pace.pace_days,
            error_usd=dollars(_STANDARD_ERRORS * sqrt(sums.variance)),
            includes_waste_usd=dollars(max(sums.saving_usd - max(sums.further_usd, 0), 0)),
            cost_usd=dollars(sums.cost_usd) or None,
            requests=round(sums.requests),
            environment=example.environment,
            call_site=example.call_site,
            request_id=example.request_id,
        )
        found.append((opportunity, example))
    return sorted(found, key=lambda pair: (-(pair[0].saving_usd or 0), -pair[0].tokens))


def ranked(
    measured: Iterable[Saving], found: Iterable[Opportunity], calendar: Calendar
) -> list[Saving]:
    """Joins the deploys of each opportunity, and sets misses and opportunities in one order."""
    lines = [line for line in measured if line.kind not in TTL_CAUSES]
    for deploys in _grouped(
        found, lambda o: (o.service, o.environment, o.model, o.call_site, o.kind, o.fix)
    ):
        deploys.sort(key=lambda o: (calendar.start(o.service, o.environment, o.version), o.version))
        last, priced = deploys[-1], [o.saving_usd for o in deploys if o.saving_usd is not None]
        shared = ("kind", "service", "environment", "version", "model", "call_site", "request_id")
        lines.append(
            Saving(
                measured=False,
                saving_usd=dollars(sum(priced)) if priced else None,
                error_usd=dollars(hypot(*(each.error_usd for each in deploys))),
                requests=sum(each.requests for each in deploys),
                tokens=sum(each.tokens for each in deploys),
                since_version=deploys[0].version,
                **{name: getattr(last, name) for name in (*shared, "detail", "fix")},
            )
        )
    paced = [_paced(line, calendar) for line in lines]
    return sorted(
        paced,
        key=lambda s: (
            bool(s.fixed_in),
            s.saving_usd == 0,
            -(s.monthly_usd or s.saving_usd or 0),
            -s.tokens,
        ),
    )


def _paced(line: Saving, calendar: Calendar) -> Saving:
    began = line.service, line.environment, line.since_version
    if fixed_in := calendar.fixed_in(*began, line.version, line.requests):
        return replace(line, fixed_in=fixed_in)
    pace = calendar.pace(line.saving_usd, *began)
    return replace(line, **pace._asdict())


def miss_detail(edit: str | None, first_changed: str | None, detail: str) -> str:
    """What a line of measured misses shows of its latest one."""
    return " - ".join(filter(None, (edit, first_changed, detail)))


def dropped_thinking(cells: Iterable[Cell]) -> list[DroppedThinking]:
    """For each service that had any dropped."""
    return [
        _dropped(members[0].service, total(cell.sums for cell in members))
        for members in _grouped(cells, lambda cell: cell.service)
        if any(cell.sums.dropped_turns for cell in members)
    ]


def _dropped(service: str, sums: Sums) -> DroppedThinking:
    dropped, healthy = round(sums.dropped_turns), round(sums.healthy_turns)
    return DroppedThinking(
        service=service,
        turns=dropped,
        output_tokens=sums.dropped_output / dropped,
        seconds=sums.dropped_seconds / dropped or None,
        healthy_turns=healthy,
        healthy_output_tokens=sums.healthy_output / healthy if healthy else None,
        healthy_seconds=(sums.healthy_seconds / healthy or None) if healthy else None,
    )


def _grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> Iterable[list[T]]:
    groups: dict[Hashable, list[T]] = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups.values()
