"""Rows put straight into the tables that alert rules read, dated as a test needs."""

import itertools
from datetime import timedelta

from prefixwatch.core.findings import PREFIX_MISMATCH
from prefixwatch.processors.analysis.lookup.model_rules import runs_check
from prefixwatch.processors.store.findings import timestamp

_keys = itertools.count(1)


class History:
    """Times are in minutes from `start`."""

    def __init__(self, database, start, service="agent"):
        self.database, self.start, self.service = database, start, service

    def at(self, minute):
        return self.start + timedelta(minutes=minute)

    def stamp(self, minute):
        return timestamp(round(self.at(minute).timestamp() * 1e6))

    def findings(self, minute, kind, *rows):
        when = self.stamp(minute)
        common = {"type": kind, "time": when, "ingested": when, "as_of": when, "fix": "Undo it."}
        common |= {"service": self.service, "version": "2"}
        self.database.insert("findings", [common | {"key": next(_keys)} | row for row in rows])

    def mismatches(self, minute, *incidents, **fields):
        """A request for each of `incidents`."""
        common = {"reason": PREFIX_MISMATCH, "outcome": "dropped", "wasted_usd": 0.25}
        common |= {"cause": "system_rerendered", "first_changed": "system.0"} | fields
        rows = (common | {"incident": f"{self.start:%y%j}-{name}"} for name in incidents)
        self.findings(minute, "mismatch", *rows)

    def deployed(self, version, **labels):
        """That version was first seen long ago."""
        row = {"service": self.service, "version": version, "first_seen": "2020-01-01 00:00:00"}
        self.database.insert("service_hours", [row | labels])

    def heartbeats(self, *minutes, **counts):
        rows = [{"time": self.stamp(minute), "writer": 1} | counts for minute in minutes]
        self.database.insert("heartbeats", rows)

    def usage(self, minute, **group):
        """A five-minute bucket with one group."""
        columns = self.database.tuples(
            "SELECT name, type FROM system.columns WHERE database = currentDatabase() "
            "AND table = 'usage_buckets' AND name LIKE 'groups.%'"
        )
        group = {"service": self.service, "model": "claude-fable-5-2"} | group
        checked = {"model": group["model"], "runs_check": bool(runs_check(group["model"]))}
        self.database.insert("checked_models", [checked])
        row = {name: [group.get(name.removeprefix("groups."))] for name, _ in columns}
        when = self.stamp(minute)
        self.database.insert("usage_buckets", [row | {"time": when[:19], "as_of": when}])
