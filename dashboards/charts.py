"""The geometry of the charts over time. Positions are percentages of the plot."""

from collections.abc import Callable
from datetime import UTC, datetime
from math import floor, log10
from typing import NamedTuple

from prefixwatch.processors.reports.model import Period, Report

_MIN_SLOTS = 12
_LABELS = 5


class Bar(NamedTuple):
    left: float
    width: float
    height: float
    """Of the whole."""
    part: float
    """The height of its lower part."""
    period: Period


class Chart(NamedTuple):
    bars: list[Bar]
    top: float
    labels: list[tuple[float, str]]


def hit_rate_chart(report: Report) -> Chart:
    return _chart(report, 1.0, lambda p: (p.reachable_hit_rate, p.cache_hit_rate))


def waste_chart(report: Report) -> Chart:
    top = _round_up(max((period.wasted_usd for period in report.timeline), default=0))
    return _chart(report, top, lambda period: (period.wasted_usd, 0))


def _chart(report: Report, top: float, values: Callable[[Period], tuple[float, float]]) -> Chart:
    step = report.step_seconds
    slots = [int(period.start.timestamp()) // step for period in report.timeline]
    last = max(slots, default=0)
    first = min([*slots, last - _MIN_SLOTS + 1])
    count = last - first + 1
    width = 100 / count
    bars = []
    for slot, period in zip(slots, report.timeline, strict=True):
        whole, part = (100 * min(max(value / top, 0), 1) for value in values(period))
        bars.append(Bar((slot - first) * width, width, whole, part, period))
    pattern = "%b %d" if step >= 86400 else "%H:%M" if count * step <= 86400 else "%b %d %H:%M"
    labels = [
        ((slot - first + 0.5) * width, f"{datetime.fromtimestamp(slot * step, UTC):{pattern}}")
        for slot in range(last - count // (2 * _LABELS), first - 1, -(count // _LABELS + 1))
    ]
    return Chart(bars, top, labels)


def _round_up(value: float) -> float:
    """To a number whose half is round too, for the middle grid line."""
    if value <= 0.02:
        return 0.02
    unit = 10.0 ** floor(log10(value))
    return next(unit * factor for factor in (1, 2, 4, 6, 8, 10) if unit * factor >= value)
