"""What an alert rule is. Grafana and the notifier run the same ones."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib.resources import files
from typing import Literal

from jinja2 import Environment, PackageLoader, StrictUndefined

from prefixwatch.core.causes import UNATTRIBUTED
from prefixwatch.core.dimensions import NAMES
from prefixwatch.processors.prices.avoidable import AVOIDABLE
from prefixwatch.processors.store.database import checked_name

MINUTE, HOUR, DAY = 60, 3600, 86400

RECENTLY_FOUND = (
    "ingested >= $__fromTime_ms AND ingested <= $__toTime_ms AND NOT has(tags, 'backfill')"
)
"""By when a finding was made, so that a late one alerts. Old captures that are imported do not."""

_QUERIES = Environment(
    loader=PackageLoader("prefixwatch.alerts", "queries"),
    undefined=StrictUndefined,
    trim_blocks=True,
)


@dataclass(frozen=True, kw_only=True)
class Rule:
    name: str
    severity: Literal["critical", "warning", "info"]
    """Where `severity` is among the labels, each row has its own, and this is the highest."""
    contacts: tuple[str, ...] = ("webhook", "slack")
    """The kinds of contact that are told."""
    query: str
    """A file in queries/. Each row is an alert: a positive `value`, and otherwise strings."""
    condition: str = ""
    """Which rows it is about, where several rules share a query."""
    labels: tuple[str, ...]
    """The columns that identify an alert. A row with new ones notifies.

    Where a column `known_NAME` corrects one, the notifier shows and snoozes by that instead.
    """
    group_by: tuple[str, ...] = ()
    annotations: Mapping[str, str] = field(hash=False)
    """Text with `{column}` in it. It may change without notifying."""
    window: int
    """Seconds that the query looks back."""
    every: int = MINUTE
    pending: int = 0
    """Seconds that a row must last before it fires."""
    events: bool = False
    """It reports things that happened, and none may be missed. Others report a state."""

    @property
    def slug(self) -> str:
        return re.sub(r"\B([A-Z])", r"-\1", self.name).lower()

    @property
    def runbook(self) -> str:
        """In Markdown."""
        return (files(__package__) / "runbooks" / f"{self.slug}.md").read_text("utf-8")

    @property
    def prompt(self) -> bool:
        """The notifier runs it whenever there are new findings."""
        return self.every < MINUTE

    @property
    def resolves(self) -> bool:
        """An event that leaves the window has not been put right, so nobody is told that it has."""
        return not self.events and self.severity != "info"

    @property
    def reminder(self) -> int | None:
        """Seconds after which a group that still fires is notified again."""
        return None if self.severity == "info" else DAY

    def sql(self, database: str, waste_per_hour: float) -> str:
        """With the time macros of Grafana's ClickHouse plugin still in it."""
        return _QUERIES.get_template(f"{self.query}.sql").render(
            database=checked_name(database),
            condition=self.condition.format(database=database),
            recently_found=RECENTLY_FOUND,
            waste_per_hour=waste_per_hour,
            dimensions=NAMES,
            unattributed=UNATTRIBUTED,
            avoidable=AVOIDABLE,
        )
