"""Reads the API's own account of an edit: a 400's last sentence, and its diagnosis header.

Neither is a stable format, so they are shown beside our finding and never override it.
"""

import re
from typing import NamedTuple

from prefixwatch.core.causes import Cause
from prefixwatch.core.exchange import Exchange
from prefixwatch.processors.advice.fixes import CAUSE_FIXES

_PHRASES: dict[str, tuple[Cause, str]] = {
    "tools list both differ": ("tool_set_changed", "tools"),
    "system prompt differs": ("system_rerendered", "system"),
    "tools list differs": ("tool_set_changed", "tools"),
    "block that preceded this one": ("predecessor_missing", ""),
    "another one now precedes it": ("predecessor_reordered", ""),
    "is missing from this request": ("messages_removed", ""),
    "Content before this block": ("message_edited", ""),
    "A message older than": ("message_edited", ""),
}

# Most values of the header are the names of our causes, and these are the rest.
_HEADER_CAUSES: dict[str, Cause] = {cause: cause for cause in CAUSE_FIXES} | {
    "system_changed": "system_rerendered",
    "tools_changed": "tool_set_changed",
    "system_and_tools_changed": "tool_set_changed",
    "compaction_summary": "tail_kept",
    "blocks_modified": "message_edited",
    "blocks_replaced": "message_edited",
    "blocks_removed": "messages_removed",
    "blocks_inserted": "block_inserted",
    "system_blocks_stripped": "reminder_stripped",
}


class Diagnosis(NamedTuple):
    text: str
    cause: Cause | None
    path: str


def api_diagnosis(exchange: Exchange) -> Diagnosis:
    if not (exchange.diagnosis or exchange.diagnosis_header):
        return Diagnosis("", None, "")
    sentence = exchange.diagnosis.replace("`", "")
    cause, path = next((v for phrase, v in _PHRASES.items() if phrase in sentence), (None, ""))
    if match := re.search(r"messages\.\d+(\.content\.\d+)?", sentence):
        path = match[0]
    header = dict(re.findall(r"(\w+)=([^;\s]+)", exchange.diagnosis_header))
    named = (_HEADER_CAUSES.get(header.get(name, "")) for name in ("pattern", "kind"))
    return Diagnosis(
        " ".join(filter(None, (exchange.diagnosis, exchange.diagnosis_header))),
        next(filter(None, named), cause),
        header.get("changed_validated", path),
    )
