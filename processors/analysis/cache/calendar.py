"""When each deploy ran, from which follows what a saving is worth in a month."""

from collections.abc import Mapping
from typing import NamedTuple

from prefixwatch.processors.prices.totals import dollars

DAY_SECONDS, MONTH_DAYS = 86400, 30
STOPPED_SECONDS = 3600
"""A version has stopped once a later one has run for this long after its last request."""
EXPECTED_FAULTS = 3
"""A fault is gone once it should have come this often. Luck alone does that one time in twenty."""


class Run(NamedTuple):
    """The traffic of one version, with times in seconds. No filter of a report changes them."""

    first: int
    last: int
    requests: int
    """Only those that the report shows, since it knows nothing of the others' faults."""


class Pace(NamedTuple):
    monthly_usd: float | None = None
    pace_days: float | None = None


class Calendar(NamedTuple):
    runs: Mapping[tuple[str, str], Mapping[str, Run]]
    """By service and environment, and then by version."""
    end: int
    """Of all traffic, in any service."""

    def start(self, service: str, environment: str, version: str) -> int:
        """For a version that ran before the range, the service's start. 0 if it has no times."""
        runs = self.runs.get((service, environment), {})
        if version in runs:
            return runs[version].first
        return min((run.first for run in runs.values()), default=0)

    def fixed_in(self, service: str, environment: str, since: str, latest: str, faulty: int) -> str:
        """The version that ended a fault, if one has.

        The fault was in `faulty` requests, from the version `since` to the version `latest`.
        """
        runs = self.runs.get((service, environment), {})
        if not (last := runs.get(latest)):
            return ""
        start = self.start(service, environment, since)
        before = sum(run.requests for run in runs.values() if start <= run.first <= last.first)
        later = {name: run for name, run in runs.items() if run.first > last.first and run.requests}
        if not any(run.last - last.last >= STOPPED_SECONDS for run in later.values()):
            return ""
        if faulty * sum(run.requests for run in later.values()) < EXPECTED_FAULTS * before:
            return ""
        return min(later, key=later.__getitem__)

    def pace(self, saving: float | None, service: str, environment: str, version: str) -> Pace:
        """Since that version began. Less than a day counts as one, as a job may run only daily."""
        if saving is None or not (start := self.start(service, environment, version)):
            return Pace()
        days = max((self.end - start) / DAY_SECONDS, 1)
        return Pace(dollars(saving * MONTH_DAYS / days), round(days, 2))
