"""Copies what a response says about its request onto the exchange."""

import re
from collections.abc import Mapping
from typing import Any

from prefixwatch.collector.wire.errors import header_diagnosis, record_error
from prefixwatch.collector.wire.values import (
    Object,
    as_count,
    as_label,
    as_list,
    as_object,
    dig,
)
from prefixwatch.core.exchange import Exchange
from prefixwatch.core.models import model_name

REQUEST_ID_HEADERS = ("request-id", "x-amzn-requestid", "apim-request-id")
# Recorders replace ids with a placeholder. Taken for an id, it would merge different requests.
_PLACEHOLDER = re.compile(
    r"redacted|filtered|scrubbed|placeholder|request.?id|^[0x-]+$|[-_]x{3,}$"
    r"|^(req_)?(test|mock|fake|dummy)\b",
    re.I,
)


def record_outcome(exchange: Exchange, headers: Mapping[str, str], reply: Object) -> None:
    for value in (*map(headers.get, REQUEST_ID_HEADERS), reply.get("request_id")):
        if (request_id := as_label(value)) and not _PLACEHOLDER.search(request_id):
            exchange.request_id = request_id
            break
    exchange.organization = as_label(headers.get("anthropic-organization-id"))
    exchange.workspace = as_label(headers.get("anthropic-workspace-id"))
    if diagnosis := headers.get("anthropic-thinking-prefix-mismatch"):
        exchange.diagnosis_header = header_diagnosis(str(diagnosis))
    if exchange.status >= 300 or reply.get("error"):
        record_error(exchange, reply, str(headers.get("x-amzn-errortype", "")))

    if model := as_label(reply.get("model")):
        exchange.model = model_name(model)
    exchange.stop_reason = as_label(reply.get("stop_reason"))
    exchange.stop_category = _stop_category(reply)
    if management := reply.get("context_management"):
        exchange.context_edits = len(as_list(dig(management, "applied_edits")))
    if diagnostics := reply.get("diagnostics"):
        exchange.cache_miss_reason = as_label(dig(diagnostics, "cache_miss_reason", "type"))
    _record_transformations(exchange, reply.get("input_transformations"))
    _record_usage(exchange, as_object(reply.get("usage")))


def _stop_category(reply: Object) -> str:
    """The refusal's category, or that of the last one before a fallback. It decides the bill."""
    category = dig(reply, "stop_details", "category")
    if not category:
        for block in as_list(reply.get("content")):
            if dig(block, "type") == "fallback":
                category = dig(block, "trigger", "category")
    return as_label(category)


def _record_transformations(exchange: Exchange, entries: Any) -> None:
    if type(entries) is not list:
        return
    exchange.transformations = len(entries)
    if not entries:
        return
    exchange.transformation_types = tuple([as_label(dig(item, "type")) for item in entries])
    exchange.transformation_reasons = tuple([as_label(dig(item, "reason")) for item in entries])
    exchange.transformation_paths = tuple([as_label(dig(item, "path")) for item in entries])


def _record_usage(exchange: Exchange, usage: Object) -> None:
    (
        exchange.input_tokens,
        exchange.output_tokens,
        exchange.cache_read_tokens,
        exchange.cache_write_5m_tokens,
        exchange.cache_write_1h_tokens,
    ) = _tokens(usage)
    exchange.service_tier = as_label(usage.get("service_tier"))
    exchange.speed = as_label(usage.get("speed")) or exchange.speed
    exchange.inference_geo = as_label(usage.get("inference_geo")) or exchange.inference_geo
    if tools := usage.get("server_tool_use"):
        exchange.web_searches = as_count(dig(tools, "web_search_requests"))
    if credit := usage.get("fallback_credit"):
        exchange.fallback_credit = as_label(dig(credit, "status", "type"))
    if iterations := usage.get("iterations"):
        exchange.iterations = tuple([_iteration(as_object(x)) for x in as_list(iterations)])


def _iteration(usage: Object) -> str:
    names = as_label(usage.get("type")), model_name(as_label(usage.get("model")))
    return ",".join([*names, *map(str, _tokens(usage))])


def _tokens(usage: Object) -> tuple[int, int, int, int, int]:
    """Input, output, cache read, 5m write, 1h write."""
    split = as_object(usage.get("cache_creation"))
    one_hour = as_count(split.get("ephemeral_1h_input_tokens"))
    # A stream splits writes by TTL only at its start, and the total may grow after that.
    total = usage.get("cache_creation_input_tokens")
    if total is None:
        written = one_hour + as_count(split.get("ephemeral_5m_input_tokens"))
    else:
        written = as_count(total)
    return (
        as_count(usage.get("input_tokens")),
        as_count(usage.get("output_tokens")),
        as_count(usage.get("cache_read_input_tokens")),
        max(written - one_hour, 0),
        min(one_hour, written),
    )
