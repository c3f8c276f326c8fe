"""What the API answers, whether over HTTP or to a command that opens the database itself."""

import functools
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from prefixwatch.alerts.snoozes import snooze_incident, snooze_labels
from prefixwatch.api import MAX_PAGE, ApiError
from prefixwatch.core import dimensions
from prefixwatch.core.errors import BadRequest
from prefixwatch.core.parameters import accept, number
from prefixwatch.core.times import parse_time
from prefixwatch.processors.queries import actions, incidents
from prefixwatch.processors.queries.conversations import Conversation, describe_conversation
from prefixwatch.processors.queries.problem import describe_problem
from prefixwatch.processors.queries.problem_model import (
    ProblemDetail,
    ProblemList,
    Verification,
)
from prefixwatch.processors.queries.problems import (
    ProblemQuery,
    find_problems,
    list_problems,
    no_such_problem,
)
from prefixwatch.processors.queries.scope import Scope
from prefixwatch.processors.queries.search import search
from prefixwatch.processors.queries.services import list_services
from prefixwatch.processors.queries.status import read_status
from prefixwatch.processors.queries.verify import verify_problem, verify_service
from prefixwatch.processors.reports.build import build_report
from prefixwatch.processors.reports.model import Report
from prefixwatch.processors.reports.query import Query
from prefixwatch.processors.store.database import Database
from prefixwatch.text.side_by_side import side_by_side_text

Parameters = Mapping[str, str]
Endpoint = Callable[[Database, Parameters], Any]
"""Takes the query and path parameters, blocks, and returns what can be encoded as JSON."""

ENDPOINTS: dict[tuple[str, str], Endpoint] = {}


def _endpoint(method: str, path: str) -> Callable[[Endpoint], Endpoint]:
    def register(answer: Endpoint) -> Endpoint:
        @functools.wraps(answer)
        def naming_mistakes(database: Database, parameters: Parameters) -> Any:
            try:
                return answer(database, parameters)
            except BadRequest as error:
                raise ApiError(400, str(error)) from error

        ENDPOINTS[method, path] = naming_mistakes
        return answer

    return register


@_endpoint("GET", "/api/problems")
def problems(database: Database, parameters: Parameters) -> ProblemList:
    return list_problems(database, ProblemQuery.parse(parameters))


@_endpoint("GET", "/api/problems/{problem}")
def problem(database: Database, parameters: Parameters) -> ProblemDetail:
    scope = Scope.parse(parameters, "problem")
    return _described(database, _problem_id(database, parameters["problem"]), scope)


@_endpoint("PUT", "/api/problems/{problem}/resolve")
def resolve(database: Database, parameters: Parameters) -> ProblemDetail:
    accept(parameters, "problem", "version")
    found = _problem_id(database, parameters["problem"])
    actions.resolve(database, found, parameters.get("version", ""))
    return _described(database, found, Scope())


@_endpoint("PUT", "/api/problems/{problem}/reopen")
def reopen(database: Database, parameters: Parameters) -> ProblemDetail:
    accept(parameters, "problem")
    found = _problem_id(database, parameters["problem"])
    actions.reopen(database, found)
    return _described(database, found, Scope())


@_endpoint("GET", "/api/verify")
def verify(database: Database, parameters: Parameters) -> Verification:
    if "version" not in parameters or ("problem" in parameters) == ("service" in parameters):
        raise BadRequest("Give a version, and either a problem or a service.")
    version = parameters["version"]
    if "problem" in parameters:
        accept(parameters, "problem", "version")
        # A whole id needs no looking up. Anything else is refused here, and looked up below.
        with suppress(BadRequest):
            return verify_problem(database, parameters["problem"], version)
        return verify_problem(database, _problem_id(database, parameters["problem"]), version)
    accept(parameters, "service", "environment", "version")
    return verify_service(database, parameters["service"], version, parameters.get("environment"))


@_endpoint("GET", "/api/mismatches")
def mismatches(database: Database, parameters: Parameters) -> dict[str, Any]:
    scope = Scope.parse(parameters, "after", "limit", filters=incidents.FILTERS)
    filters = dict(scope.filters)
    if "incident" in filters:
        filters["incident"] = _incident_id(database, filters["incident"])
    if "problem" in filters:
        filters["problem"] = _problem_id(database, filters["problem"])
    limit = min(number(parameters, "limit", incidents.PAGE, range(1, 10**9)), MAX_PAGE)
    page, more = incidents.list_mismatches(
        database, filters, scope.since, parameters.get("after"), limit, scope.until
    )
    return {"mismatches": page, "next": more}


@_endpoint("GET", "/api/warnings")
def warnings(database: Database, parameters: Parameters) -> dict[str, Any]:
    return {"warnings": incidents.list_warnings(database, Scope.parse(parameters))}


@_endpoint("GET", "/api/incidents/{incident}")
def incident(database: Database, parameters: Parameters) -> dict[str, Any]:
    """Given a request or trace id, it shows that request, and otherwise the incident's first."""
    accept(parameters, "incident")
    wanted = parameters["incident"]
    found = incidents.describe_incident(database, wanted) or incidents.describe_incident(
        database, _incident_id(database, wanted), wanted
    )
    if not found:
        raise ApiError(404, f"No incident {wanted!r}. `prefixwatch mismatches` lists them.")
    record, outline = found
    return record | {"outline": side_by_side_text(outline)}


@_endpoint("GET", "/api/conversations/{conversation}")
def conversation(database: Database, parameters: Parameters) -> Conversation:
    accept(parameters, "conversation")
    if found := describe_conversation(database, parameters["conversation"]):
        return found
    raise ApiError(404, f"No conversation {parameters['conversation']!r}.")


@_endpoint("GET", "/api/search")
def hits(database: Database, parameters: Parameters) -> dict[str, Any]:
    accept(parameters, "q")
    if "q" not in parameters:
        raise BadRequest("Give the id or name to look for as q.")
    return {"hits": search(database, parameters["q"])}


@_endpoint("GET", "/api/services")
def services(database: Database, parameters: Parameters) -> dict[str, Any]:
    accept(parameters, "since", "until", *dimensions.NAMES)
    return {"services": list_services(database, Query.parse(parameters))}


@_endpoint("GET", "/api/snoozes")
def snoozes(database: Database, parameters: Parameters) -> dict[str, Any]:
    accept(parameters)
    return {"snoozes": actions.active_snoozes(database)}


@_endpoint("PUT", "/api/snoozes")
def snooze(database: Database, parameters: Parameters) -> dict[str, Any]:
    """Takes `until`, and labels. `group_of` stands for the problem of that incident."""
    labels = dict(parameters)
    try:
        until = parse_time(labels.pop("until", ""), ahead=True)
    except (ValueError, OverflowError) as error:
        raise BadRequest(f"Cannot snooze: {error}.") from error
    opened = ""
    if wanted := labels.pop("group_of", None):
        record = incident(database, {"incident": wanted})
        labels["problem"], opened = record["problem"], record["incident"]
    elif "problem" in labels:
        labels["problem"] = _problem_id(database, labels["problem"])
    if labels.keys() != {"problem"}:
        snooze_labels(database, labels, until)
    elif until <= datetime.now(UTC):
        actions.end_snoozes(database, labels["problem"], opened)
    elif opened:
        snooze_incident(database, labels["problem"], opened, until)
    else:
        actions.snooze(database, labels["problem"], until)
    return {"snoozes": actions.active_snoozes(database)}


@_endpoint("GET", "/api/report")
def report(database: Database, parameters: Parameters) -> Report:
    return build_report(database, Query.parse(parameters))


@_endpoint("GET", "/api/status")
def status(database: Database, parameters: Parameters) -> dict[str, Any]:
    accept(parameters, "probe")
    probe = number(parameters, "probe", 0, range(10**18))
    return read_status(database, probe)


def _described(database: Database, problem: str, scope: Scope) -> ProblemDetail:
    if found := describe_problem(database, problem, scope):
        return found
    raise ApiError(
        404, f"The problem {problem} had no failure within that range and those filters."
    )


def _problem_id(database: Database, wanted: str) -> str:
    if not (matches := find_problems(database, wanted)):
        raise ApiError(404, str(no_such_problem(wanted)))
    if len(matches) > 1:
        raise BadRequest(f"Several problems match {wanted!r}: {', '.join(matches)}.")
    return matches[0]


def _incident_id(database: Database, wanted: str) -> str:
    matches = incidents.find_incidents(database, wanted)
    if len(matches) > 1:
        raise BadRequest(f"Several incidents match {wanted!r}: {', '.join(matches)}.")
    return matches[0] if matches else wanted
