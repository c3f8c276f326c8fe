"""Every name that a finding can have. The names are stored and documented: add, never rename.

processors/advice has a fix for each, and a test checks docs/causes.md against both.
"""

from typing import Final, Literal, get_args

Edit = Literal[
    "tool_set_changed",
    "tool_schema_changed",
    "system_rerendered",
    "system_message_hoisted",
    "agent_switched",
    "first_message_rewritten",
    "message_edited",
    "rolling_truncation",
    "tail_kept",
    "messages_removed",
    "messages_inserted",
    "messages_reordered",
    "reminder_stripped",
    "block_inserted",
    "media_stripped",
    "tool_results_rewritten",
    "tool_use_rewritten",
    "reply_rewritten",
    "predecessor_missing",
    "predecessor_reordered",
]
"""What was changed in a history."""

Switch = Literal["model_switched", "organization_switched", "end_user_switched"]
"""The history is whole, but its new reader may not read the thinking."""

Unattributed = Literal["producer_unseen", "not_comparable", "unexplained"]
"""Why no edit can be named."""

Cause = Literal[Edit, Switch, Unattributed]
"""The cause of a mismatch."""

PRODUCER_UNSEEN: Final = "producer_unseen"
NOT_COMPARABLE: Final = "not_comparable"
UNEXPLAINED: Final = "unexplained"
UNATTRIBUTED: tuple[Unattributed, ...] = get_args(Unattributed)

Rejection = Literal[
    "tool_result_missing",
    "tool_use_missing",
    "empty_content",
    "field_missing",
    "too_many_breakpoints",
    "ttl_out_of_order",
    "prompt_too_long",
    "history_invalid",
]
"""The cause of a `request_rejected` warning."""

WarningKind = Literal[
    "latent_mismatch",
    "thinking_stripped",
    "signature_corrupted",
    "thinking_modified",
    "beta_missing",
    "request_rejected",
    "not_comparable",
]

MissCause = Literal[
    "ttl_expired",
    "ttl_downgraded",
    "model_switched",
    "cheaper_model",
    "workspace_switched",
    "prefix_edited",
    "tools_reordered",
    "keys_reordered",
    "parameter_changed",
    "thinking_removed",
    "context_edited",
    "no_breakpoint",
    "lookback_exceeded",
    "concurrent_write",
    "unexplained",
]
"""The cause of a cache miss."""
