"""The values that the filter menus offer."""

from collections.abc import Mapping

from prefixwatch.core.dimensions import COARSE, NAMES
from prefixwatch.processors.queries.services import dimension_values
from prefixwatch.processors.store.database import Database

MOST_OPTIONS = 200


def read_menus(database: Database, filters: Mapping[str, str]) -> dict[str, list[str]]:
    """For each dimension, the latest values that go with the other filters. Any can be typed."""
    stored = dimension_values(database)
    menus: dict[str, list[str]] = {name: [] for name in NAMES}
    for name in COARSE:
        others = {key: filters[key] for key in COARSE if key in filters and key != name}
        values = dict.fromkeys(row[name] for row in stored if others.items() <= row.items())
        latest = list(filter(None, values))[:MOST_OPTIONS]
        menus[name] = latest if name == "version" else sorted(latest)
    return menus
