"""What to do about each cause and warning."""

from prefixwatch.core.causes import (
    NOT_COMPARABLE,
    PRODUCER_UNSEEN,
    UNEXPLAINED,
    Cause,
    Rejection,
    WarningKind,
)
from prefixwatch.core.exchange import REPORTING_BETA

_APPEND_ONLY = "Only append to the history: resend earlier messages exactly as they were sent."
_TOOLS = (
    "Declare every tool from the first turn, with `defer_loading` for those not needed yet, and "
    "switch them with `tool_addition` and `tool_removal` blocks. Pin MCP tool lists."
)
_CHAIN = "Remove thinking only from the oldest end, or all of it, and never put a block back."
_PIN = "and keep sending its thinking blocks: they work again after switching back."

CAUSE_FIXES: dict[Cause, str] = {
    "tool_set_changed": _TOOLS,
    "tool_schema_changed": (
        "Store the tool definitions with the conversation and resend them unchanged. Offer a new "
        "wording under a new name with `defer_loading` and `tool_addition`. Pin MCP tool lists."
    ),
    "system_rerendered": (
        'Freeze `system` when the conversation starts. Append what changes as a `role: "system"` '
        "message."
    ),
    "system_message_hoisted": (
        'Leave `role: "system"` messages where they were in `messages`; do not merge them into '
        "`system`."
    ),
    "agent_switched": (
        "Strip the thinking whenever messages pass from one agent to another, as in a handoff or "
        "to and from a summarizer. It is valid only under the `system` and `tools` that made it."
    ),
    "first_message_rewritten": (
        "Render the first message once, store it and resend what was sent. Put fresh context in "
        "the newest turn."
    ),
    "message_edited": "Store each message as it was sent and resend that, not a new rendering.",
    "rolling_truncation": (
        "Let the server shorten the history, with compaction or context editing, instead of "
        "cutting the oldest turns."
    ),
    "tail_kept": (
        "When you summarize, strip the thinking from the turns you keep, or keep none. Server "
        "compaction keeps it valid."
    ),
    "messages_removed": _APPEND_ONLY,
    "messages_inserted": _APPEND_ONLY,
    "messages_reordered": _APPEND_ONLY,
    "reminder_stripped": (
        'Leave a reminder in the history once sent, or send it as a `role: "system"` message with '
        "`clear_at`."
    ),
    "block_inserted": "Append new content to the newest turn, never to an earlier one.",
    "media_stripped": (
        "Keep images and documents in the history. To keep requests small, upload them and send a "
        "`file_id` from the first turn."
    ),
    "tool_results_rewritten": (
        "Trim or redact a tool result before it is first sent. Clear old ones with server-side "
        "context editing."
    ),
    "tool_use_rewritten": (
        "Resend each `tool_use` block as received, id and input included. Clear old ones with "
        "server-side context editing."
    ),
    "reply_rewritten": (
        "Resend the assistant's `content` as received, without filtering, merging or reordering "
        "its blocks."
    ),
    "predecessor_missing": _CHAIN,
    "predecessor_reordered": f"Keep thinking blocks in the order they were produced. {_CHAIN}",
    "model_switched": f"Pin the model per conversation, {_PIN}",
    "organization_switched": f"Pin each conversation to one account, {_PIN}",
    "end_user_switched": f"Pin each conversation to the end user who began it, {_PIN}",
    PRODUCER_UNSEEN: (
        "Instrument the caller that produced this block, or include its traffic in the capture."
    ),
    NOT_COMPARABLE: (
        "Give every replica the same PREFIXWATCH_TOKEN or PREFIXWATCH_KEY, and lift any limit on "
        "the length of span attributes. This is expected for a while after the token or key "
        "changes, or during an upgrade from 0.2.0."
    ),
    UNEXPLAINED: (
        "Look for a change that the client cannot see, such as a gateway that rewrites requests: "
        "run `prefixwatch proxy` behind it."
    ),
}

REJECTION_FIXES: dict[Rejection, str] = {
    "tool_result_missing": (
        "Answer every `tool_use` with a `tool_result` at the start of the next message. For a call "
        "that was interrupted, send one with `is_error: true`."
    ),
    "tool_use_missing": (
        "Send a `tool_result` only right after the message with its `tool_use`. Never cut a "
        "history between the two."
    ),
    "empty_content": (
        "Leave blank text and empty messages out when you first add a turn. Keep a blank block "
        "that the API itself put between two thinking blocks."
    ),
    "field_missing": (
        "Resend every field of each block, even an empty one such as `thinking`. Look at the code "
        "that assembles a stream, and for a serializer that omits empty values."
    ),
    "too_many_breakpoints": (
        "Send at most 4 breakpoints, a top-level `cache_control` included. Take the old ones off "
        "earlier turns, and let only one layer add them."
    ),
    "ttl_out_of_order": (
        "Put every 1h breakpoint before any 5m one, in the order `tools`, `system`, `messages`. "
        "The simplest way is one TTL for all, set in one layer."
    ),
    "prompt_too_long": (
        "Let the server shorten the history, with compaction or context editing, and trim large "
        "tool results before they are first sent."
    ),
    "history_invalid": (
        "Read this 400's text in your application's log: it may quote the prompt, so prefixwatch "
        "does not keep it. Then mend the code that builds that message."
    ),
}

# A `latent_mismatch` and a `request_rejected` have the fix of their cause.
WARNING_FIXES: dict[WarningKind, str] = {
    "thinking_stripped": (
        "Resend thinking blocks as received, also those whose `thinking` text is empty: the "
        "signature carries the reasoning."
    ),
    "signature_corrupted": (
        "Store and resend `signature` and `data` byte for byte. Look for a column that truncates "
        "them or a filter that masks them."
    ),
    "thinking_modified": "Resend thinking blocks as received; do not trim, redact or merge them.",
    "beta_missing": (
        f"Send `anthropic-beta: {REPORTING_BETA}` with `block_binding`, and check that no gateway "
        "drops it. `block_binding` also needs thinking to be on."
    ),
    "not_comparable": CAUSE_FIXES[NOT_COMPARABLE],
}

# These replace a warning's usual fix where more is known.
BETA_FILTERED = (
    f"A gateway on the way dropped the header. Have it pass `anthropic-beta: {REPORTING_BETA}` "
    "on, or remove `block_binding`."
)
BETA_UNAVAILABLE = "Remove `block_binding`, since Foundry does not take its beta."
SIGNATURE_OF_UNKNOWN_ORIGIN = (
    "If another vendor's model wrote this turn, leave its thinking out of requests to Claude. "
    "Otherwise store and resend `signature` and `data` byte for byte."
)
SIGNATURE_FROM_ELSEWHERE = (
    "Keep each conversation on one model and one account. Where it has to move, strip the "
    "thinking from before the move."
)
THEN_KEEP_THINKING = "Then resend thinking blocks as received."
