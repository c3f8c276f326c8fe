"""Tells when a thinking block has gone to a model or an account that may not read it."""

from prefixwatch.core.causes import Switch
from prefixwatch.core.exchange import Exchange
from prefixwatch.core.findings import MODEL_MISMATCH, ORGANIZATION_MISMATCH
from prefixwatch.processors.analysis.lookup.model_rules import is_account_bound, loses_thinking

# For each of the API's reasons: our cause, and the field of an exchange that shows the switch.
SWITCHES: dict[str, tuple[Switch, str]] = {
    MODEL_MISMATCH: ("model_switched", "model"),
    ORGANIZATION_MISMATCH: ("organization_switched", "organization"),
    "end_user_binding_mismatch": ("end_user_switched", "provider"),
}


def reason_to_drop(producer: Exchange, request: Exchange) -> str | None:
    """Why the API would drop this producer's thinking unchecked, by its documented rules."""
    if _differs(producer, request, "organization") and is_account_bound(producer.model):
        return ORGANIZATION_MISMATCH
    return MODEL_MISMATCH if loses_thinking(request.model, producer.model) else None


def any_switch(producer: Exchange, request: Exchange) -> tuple[Switch, str] | None:
    """Any move to another model, platform or account, allowed or not, with its detail."""
    # A refused request has only the name that it asked for, which may be a gateway's alias.
    same_alias = not request.succeeded and producer.request_model == request.request_model
    if _differs(producer, request, "model") and not same_alias:
        return "model_switched", f"from {producer.model} to {request.model}"
    for name in ("provider", "organization"):
        if _differs(producer, request, name):
            before, after = getattr(producer, name), getattr(request, name)
            return "organization_switched", f"from {before} to {after}"
    return None


def _differs(one: Exchange, other: Exchange, field: str) -> bool:
    before, after = getattr(one, field), getattr(other, field)
    return bool(before and after and before != after)
