"""What to do about each cause of a cache miss."""

from prefixwatch.core.causes import UNEXPLAINED, MissCause
from prefixwatch.processors.advice.fixes import CAUSE_FIXES

MISS_FIXES: dict[MissCause, str] = {
    "ttl_expired": (
        'Set `"ttl": "1h"` in `cache_control`, if `prefixwatch report` says that it is cheaper for '
        "this service."
    ),
    "ttl_downgraded": (
        'Have the gateway pass `"ttl": "1h"` on: the request asks for an hour, and the API bills '
        "five minutes."
    ),
    "model_switched": "Pin the model per conversation: each model has a cache of its own.",
    "workspace_switched": (
        "Send all turns of a conversation through one workspace: each has a cache of its own."
    ),
    "prefix_edited": "Resend `tools`, `system` and earlier messages exactly as they were sent.",
    "tools_reordered": "Sort `tools` by name before sending them.",
    "keys_reordered": (
        "Keep the key order of tool schemas and `tool_use.input`. Look for a `jsonb` column or a "
        "hash map on the way."
    ),
    "parameter_changed": (
        "Keep this parameter the same throughout a conversation. Effort can be set per message."
    ),
    "thinking_removed": "Resend every thinking block, on a model that keeps earlier thinking.",
    "context_edited": (
        "Clear more at a time and less often, with a higher `trigger` and `clear_at_least`."
    ),
    "no_breakpoint": (
        "Set a top-level `cache_control` on every request, or a breakpoint on its last block."
    ),
    "lookback_exceeded": (
        "Keep a breakpoint where the last turn had its own, as well as the one at the end."
    ),
    "concurrent_write": "Wait for the first response to begin before sending what builds on it.",
    UNEXPLAINED: (
        "Send `diagnostics` to have the API name the section, and run `prefixwatch proxy` behind "
        "any gateway."
    ),
}


_UNKNOWN = "A newer prefixwatch stored this cause. Upgrade this one to see its fix."
_FOR_EDIT: dict[str, str] = {str(edit): fix for edit, fix in CAUSE_FIXES.items()}
_FOR_CAUSE: dict[str, str] = {str(cause): fix for cause, fix in MISS_FIXES.items()}


def fix_for(cause: str, edit: str | None = None) -> str:
    """Takes any text, because the names may come from storage."""
    return _FOR_EDIT.get(edit or "") or _FOR_CAUSE.get(cause, _UNKNOWN)
