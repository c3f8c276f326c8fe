"""The geometry of the charts over time. Positions are percentages of the plot."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from math import floor, log10
from typing import Any, NamedTuple, Protocol

from prefixwatch.processors.queries.problem_model import ProblemDetail
from prefixwatch.processors.reports.model import Report

_FEWEST_SLOTS, _MOST_SLOTS = 12, 200
_MOST_LABELS = 6
_LABEL_STEPS = (300, 900, 1800, 3600, 3 * 3600, 6 * 3600, 12 * 3600, 86400, 2 * 86400)
_WEEK = 7 * 86400


class Bar(NamedTuple):
    left: float
    width: float
    height: float
    """Of the whole."""
    part: float
    """The height of its lower part."""
    point: Any


class Chart(NamedTuple):
    bars: list[Bar]
    top: float
    labels: list[tuple[float, str]]


class _Series(Protocol):
    @property
    def timeline(self) -> Sequence[Any]: ...
    @property
    def step_seconds(self) -> int: ...
    @property
    def since(self) -> datetime | None: ...
    @property
    def until(self) -> datetime | None: ...


def hit_rate_chart(report: Report) -> Chart:
    return _chart(report, 1.0, lambda p: (p.reachable_hit_rate, p.cache_hit_rate))


def spend_chart(report: Report) -> Chart:
    top = _round_up(max((period.cost_usd for period in report.timeline), default=0), 0.02)
    return _chart(report, top, lambda p: (p.cost_usd, p.cost_usd - p.avoidable_usd))


def failures_chart(problem: ProblemDetail) -> Chart:
    top = _round_up(max((p.own + p.inherited for p in problem.timeline), default=0), 2)
    return _chart(problem, top, lambda point: (point.own + point.inherited, point.own))


def _chart(series: _Series, top: float, values: Callable[[Any], tuple[float, float]]) -> Chart:
    """It spans the whole range where bars stay visible, so that a gap in the traffic shows."""
    step = series.step_seconds
    slots = [int(point.start.timestamp()) // step for point in series.timeline]
    end = min(series.until or datetime.now(UTC), datetime.now(UTC))
    first, last = min(slots, default=0), max(slots, default=0)
    if (slot := (int(end.timestamp()) - 1) // step) - first < _MOST_SLOTS:
        last = max(last, slot)
    if series.since and last - (slot := int(series.since.timestamp()) // step) < _MOST_SLOTS:
        first = min(first, slot)
    first = min(first, last - _FEWEST_SLOTS + 1)
    count = last - first + 1
    width = 100 / count
    bars = []
    for slot, point in zip(slots, series.timeline, strict=True):
        whole, part = (100 * min(max(value / top, 0), 1) for value in values(point))
        bars.append(Bar((slot - first) * width, width, whole, part, point))
    return Chart(bars, top, _labels(first * step, count * step))


def _labels(start: int, seconds: int) -> list[tuple[float, str]]:
    """At round times, and not so near the right edge that they would reach past it."""
    weeks = (seconds // (_MOST_LABELS * _WEEK) + 1) * _WEEK
    every = next((each for each in _LABEL_STEPS if seconds <= each * _MOST_LABELS), weeks)
    times = range(-(-start // every) * every, start + seconds * 94 // 100, every)
    return [
        (
            100 * (time - start) / seconds,
            datetime.fromtimestamp(time, UTC).strftime("%H:%M" if time % 86400 else "%b %d"),
        )
        for time in times
    ]


def _round_up(value: float, least: float) -> float:
    """To a number whose half is round too, for the middle grid line."""
    if value <= least:
        return least
    unit = 10.0 ** floor(log10(value))
    return next(unit * factor for factor in (1, 2, 4, 6, 8, 10) if unit * factor >= value)
