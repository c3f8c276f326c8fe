"""What to do about each cause of a cache miss."""

from prefixwatch.core.causes import UNEXPLAINED, Edit, MissCause
from prefixwatch.processors.advice.fixes import CAUSE_FIXES

MISS_FIXES: dict[MissCause, str] = {
    "ttl_expired": (
        'Set `"ttl": "1h"` in `cache_control` if the opportunity `ttl_too_short` is listed. If it '
        "is not, the dearer writes would cost about as much as these misses, or more."
    ),
    "ttl_downgraded": (
        'Have the gateway pass `"ttl": "1h"` on: the request asks for an hour, and the API bills '
        "five minutes."
    ),
    "model_switched": "Pin the model per conversation: each model has a cache of its own.",
    "cheaper_model": (
        "None is needed if the switch is meant: the new model is cheaper, and has a cache of its "
        "own. Switch early, and do not switch back."
    ),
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


# The fix of a mismatch keeps thinking valid. For these edits, that would not save the cache.
_IN_LARGE_STEPS = "Every cut rewrites all that is kept after it."
_SAVES_THE_CACHE: dict[Edit, str] = {
    "agent_switched": (
        "None is needed if the handoff is meant: an agent with other tools and another `system` "
        "cannot read the last one's cache."
    ),
    "rolling_truncation": (
        "Let the history grow, and at its limit cut half of it at once, or use server compaction. "
        f"{_IN_LARGE_STEPS}"
    ),
    "tail_kept": (
        "Summarize less often and keep fewer turns after the summary, or none: the kept turns are "
        "written again each time. Clear old tool results many at once, as context editing does "
        "with `clear_at_least`."
    ),
    "messages_removed": (
        "Leave old messages as they were sent. To shorten the history, clear much at once and "
        f"rarely, as context editing does with `clear_at_least`. {_IN_LARGE_STEPS}"
    ),
    "tool_results_rewritten": (
        "Trim a tool result before it is first sent. Clear old ones many at once and rarely, as "
        f"context editing does with `clear_at_least`. {_IN_LARGE_STEPS}"
    ),
    "media_stripped": (
        "Keep images and documents in the history, where they are read from the cache. At a limit, "
        f"remove many at once. {_IN_LARGE_STEPS}"
    ),
}
_FOR_EDIT = {
    str(edit): fix for fixes in (CAUSE_FIXES, _SAVES_THE_CACHE) for edit, fix in fixes.items()
}
_FOR_CAUSE = {str(cause): fix for cause, fix in MISS_FIXES.items()}


def fix_for(cause: str, edit: str | None = None, also: str | None = None) -> str:
    fix = _FOR_EDIT.get(edit or "") or _FOR_CAUSE[cause]
    first = also and (_FOR_CAUSE.get(also) or _FOR_EDIT.get(also))
    return f"{first} A longer TTL saves nothing until then." if first else fix
