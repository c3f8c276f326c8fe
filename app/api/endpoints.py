"""What the API answers, whether over HTTP or to a command that opens the database itself."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

from prefixwatch.alerts.snoozes import Snooze, active_snoozes, labels_of, save_snooze
from prefixwatch.api import MAX_PAGE, ApiError
from prefixwatch.core.times import parse_time
from prefixwatch.processors.queries import incidents
from prefixwatch.processors.queries.groups import warning_groups_sql
from prefixwatch.processors.queries.status import read_status
from prefixwatch.processors.reports.build import build_report
from prefixwatch.processors.reports.model import Report
from prefixwatch.processors.reports.query import BadQuery, Query
from prefixwatch.processors.store.database import Database
from prefixwatch.text.side_by_side import side_by_side_text

Endpoint = Callable[[Database, Mapping[str, str]], Any]
"""Takes the query and path parameters, blocks, and returns what can be encoded as JSON."""


def mismatches(database: Database, parameters: Mapping[str, str]) -> dict[str, Any]:
    _accept(parameters, *incidents.FILTERS, "since", "after", "limit")
    filters = {name: parameters[name] for name in incidents.FILTERS if name in parameters}
    if wanted := filters.get("incident"):
        filters["incident"] = _whole_id(database, wanted)
    try:
        since = parse_time(parameters["since"]) if "since" in parameters else None
    except ValueError as error:
        raise ApiError(400, f"Bad time: {error}.") from error
    try:
        limit = min(max(int(parameters.get("limit", incidents.PAGE)), 1), MAX_PAGE)
        page, more = incidents.list_mismatches(
            database, filters, since, parameters.get("after"), limit
        )
    except ValueError as error:
        raise ApiError(400, "limit should be a number, and after a page's `next`.") from error
    return {"mismatches": page, "next": more}


def warnings(database: Database, parameters: Mapping[str, str]) -> dict[str, Any]:
    _accept(parameters, "since", "until", "service", "version", "model")
    with _naming_bad_queries():
        query = Query.parse(parameters)
    sql = warning_groups_sql("warnings", query.where)
    return {"warnings": database.rows(sql, **query.parameters)}


def incident(database: Database, parameters: Mapping[str, str]) -> dict[str, Any]:
    wanted = parameters["incident"]
    found = incidents.describe_incident(database, wanted) or incidents.describe_incident(
        database, _whole_id(database, wanted)
    )
    if not found:
        raise ApiError(404, f"No incident {wanted!r}. `prefixwatch mismatches` lists them.")
    record, outline = found
    return record | {"outline": side_by_side_text(outline)}


def snoozes(database: Database, _: Mapping[str, str]) -> dict[str, Any]:
    return {"snoozes": active_snoozes(database)}


def snooze(database: Database, parameters: Mapping[str, str]) -> dict[str, Any]:
    """Takes `until`, and labels. `group_of` stands for the labels of that incident's group."""
    labels, groups = dict(parameters), []
    try:
        until = parse_time(labels.pop("until", ""), ahead=True)
        if wanted := labels.pop("group_of", None):
            found = incident(database, {"incident": wanted})["incident"]
            groups = labels_of(database, found, ending=until <= datetime.now(UTC))
        for group in groups or [{}]:
            save_snooze(database, Snooze(group | labels, until))
    except ValueError as error:
        raise ApiError(400, f"Cannot snooze: {error}.") from error
    return snoozes(database, {})


def report(database: Database, parameters: Mapping[str, str]) -> Report:
    with _naming_bad_queries():
        return build_report(database, Query.parse(parameters))


def status(database: Database, parameters: Mapping[str, str]) -> dict[str, Any]:
    if not re.fullmatch("[0-9]{1,18}", probe := parameters.get("probe", "0")):
        raise ApiError(400, "probe should be the key of a span.")
    return read_status(database, int(probe))


@contextmanager
def _naming_bad_queries() -> Iterator[None]:
    try:
        yield
    except BadQuery as error:
        raise ApiError(400, str(error)) from error


def _accept(parameters: Mapping[str, str], *known: str) -> None:
    if unknown := sorted(parameters.keys() - set(known)):
        raise ApiError(400, f"Unknown parameter {unknown[0]!r}. Use {', '.join(known)}.")


def _whole_id(database: Database, wanted: str) -> str:
    matches = incidents.find_incidents(database, wanted)
    if len(matches) > 1:
        raise ApiError(400, f"Several incidents match {wanted!r}: {', '.join(matches)}.")
    return matches[0] if matches else wanted


ENDPOINTS: dict[tuple[str, str], Endpoint] = {
    ("GET", "/api/mismatches"): mismatches,
    ("GET", "/api/warnings"): warnings,
    ("GET", "/api/incidents/{incident}"): incident,
    ("GET", "/api/report"): report,
    ("GET", "/api/status"): status,
    ("GET", "/api/snoozes"): snoozes,
    # Not POST, which a page from another site could make a browser send.
    ("PUT", "/api/snoozes"): snooze,
}
