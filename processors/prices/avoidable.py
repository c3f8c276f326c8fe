"""Which cache misses a fix could save. The others are measured waste, and promise nothing.

A handoff needs its new prompt, and staying on the dearer model would cost more than the miss.
"""

from prefixwatch.core.causes import Edit, MissCause

_CHEAPER_MODEL: MissCause = "cheaper_model"
_HANDOFF: Edit = "agent_switched"


def is_avoidable(cause: str, edit: str | None, also: str | None = None) -> bool:
    return {cause, edit, also}.isdisjoint((_CHEAPER_MODEL, _HANDOFF))


AVOIDABLE = f"NOT hasAny([cause, edit, also], ['{_CHEAPER_MODEL}', '{_HANDOFF}'])"
"""The same of a row of `cache_misses`. The view `savings` repeats it."""
