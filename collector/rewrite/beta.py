"""Adds the beta that makes the API report dropped thinking, in each surface's own way."""

import json
import re
from typing import Any

from prefixwatch.collector.wire.request import read_request
from prefixwatch.collector.wire.routes import Route
from prefixwatch.collector.wire.values import Object, as_list, as_object, as_text
from prefixwatch.core.exchange import REPORTING_BETA
from prefixwatch.core.models import model_name
from prefixwatch.core.providers import BEDROCK, FOUNDRY, VERTEX

_VERSION = re.compile(r"claude-[a-z]+-(\d+)(?:-(\d+))?")
_FIRST_BOUND_VERSION = (5, 1)
_RESPONSE_FIELD = "/input_transformations"


def takes_beta(route: Route, model_id: str) -> bool:
    """Only a generation reports anything.

    A cloud refuses the whole request for a beta that it lacks. Bedrock and Vertex have this one
    only for the models that bind thinking, and Foundry and AWS GovCloud for none.
    """
    model_id = route.model or model_id
    if route.action != "generate" or route.provider == FOUNDRY or "us-gov" in model_id:
        return False
    if route.provider not in (BEDROCK, VERTEX):
        return True
    version = _VERSION.match(model_name(model_id))
    return version is not None and tuple(map(int, version.groups("0"))) >= _FIRST_BOUND_VERSION


def request_with_beta(route: Route, body: bytes) -> tuple[bytes, bool]:
    """The body to send, and whether the beta goes in the header. A bad body may raise."""
    read = None if route.model else read_request(route, body)
    if not takes_beta(route, as_text(read and read.model)):
        return body, False
    if not route.betas_in_body:
        return body, True
    return json.dumps(body_with_beta(route, json.loads(body))).encode(), False


def header_with_beta(header: str) -> str:
    if REPORTING_BETA in header:
        return header
    return f"{header},{REPORTING_BETA}" if header.strip() else REPORTING_BETA


def body_with_beta(route: Route, body: Object) -> Object:
    """A copy of the body, for a route with `betas_in_body`."""
    if not route.converse:
        return _extended(body, "anthropic_beta", REPORTING_BETA)
    fields = as_object(body.get("additionalModelRequestFields"))
    return {
        **_extended(body, "additionalModelResponseFieldPaths", _RESPONSE_FIELD),
        "additionalModelRequestFields": _extended(fields, "anthropic_beta", REPORTING_BETA),
    }


def _extended(fields: Object, name: str, item: str) -> Object:
    present: Any = fields.get(name)
    items = [present] if isinstance(present, str) else as_list(present)
    return fields if item in items else {**fields, name: [*items, item]}
