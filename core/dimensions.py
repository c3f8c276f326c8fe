"""The labels by which requests are grouped and filtered.

The SQL views, the sums, reports, filters, dashboards and alert labels are all made from this list.
docs/development.md says how to add to it.
"""

from typing import NamedTuple


class Dimension(NamedTuple):
    name: str
    """A text field of Exchange, and a column of the same name in ClickHouse."""
    help: str
    """What the filter does, for a command's help."""
    few_values: bool = True
    """If so, it is kept in the smallest sums, which dashboards and alert rules read."""


DIMENSIONS = (
    Dimension("service", "Only this service."),
    Dimension("environment", "Only this environment, such as production."),
    Dimension("version", "Only this deploy."),
    Dimension("model", "Only this model, by its whole name."),
    Dimension("tenant", "Only this tenant.", few_values=False),
)

NAMES = tuple(dimension.name for dimension in DIMENSIONS)
COARSE = tuple(dimension.name for dimension in DIMENSIONS if dimension.few_values)
LABELS = (*NAMES, "tags")
"""All that says whose request it was, short of its conversation."""

CONVERSATION_NAME = "if(conversation_id != '', conversation_id, lower(hex(conversation)))"
"""What a conversation is shown and asked for by, in SQL, for any table of requests."""
