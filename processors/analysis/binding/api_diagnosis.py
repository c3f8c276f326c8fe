"""Reads the API's own account of an edit: a 400's last sentence, and its diagnosis header.

Neither is a stable format, so they are shown beside our finding and never override it.
"""

import re
from typing import NamedTuple

from prefixwatch.core.exchange import Exchange
from prefixwatch.processors.advice.fixes import CAUSE_FIXES

_PHRASES = {
    "system prompt differs": ("system_rerendered", "system"),
    "tools list differs": ("tool_set_changed", "tools"),
    "block that preceded this one": ("predecessor_missing", ""),
    "another one now precedes it": ("predecessor_reordered", ""),
    "is missing from this request": ("messages_removed", ""),
    "Content before this block": ("message_edited", ""),
    "A message older than": ("message_edited", ""),
}

# Header values that are not already names of our causes.
_SYNONYMS = {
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
    cause: str
    place: str


def api_diagnosis(exchange: Exchange) -> Diagnosis:
    if not (exchange.diagnosis or exchange.diagnosis_header):
        return Diagnosis("", "", "")
    sentence = exchange.diagnosis.replace("`", "")
    cause, place = next((v for phrase, v in _PHRASES.items() if phrase in sentence), ("", ""))
    if path := re.search(r"messages\.\d+(\.content\.\d+)?", sentence):
        place = path[0]
    header = dict(re.findall(r"(\w+)=([^;\s]+)", exchange.diagnosis_header))
    named = (
        _SYNONYMS.get(name, name) for name in (header.get("pattern"), header.get("kind")) if name
    )
    return Diagnosis(
        " ".join(filter(None, (exchange.diagnosis, exchange.diagnosis_header))),
        next((name for name in named if name in CAUSE_FIXES), cause),
        header.get("changed_validated", place),
    )
