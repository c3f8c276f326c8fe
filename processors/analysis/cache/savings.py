"""What could be saved, as `audit` and reports give it. Field names are the JSON that users get."""

from msgspec import Struct


class Saving(Struct, kw_only=True):
    """One change to one call site, and what it is worth."""

    kind: str
    """The cause of a miss, or the kind of an opportunity."""
    measured: bool
    """True for misses, which were paid for. An opportunity comes from the replay."""
    monthly_usd: float | None = None
    """None where the model has no price, or the requests have no time."""
    saving_usd: float | None
    error_usd: float = 0.0
    """The 95% sampling error of `saving_usd`. It is 0 where every request was read."""
    requests: int
    tokens: int
    service: str
    environment: str
    since_version: str
    version: str
    """The latest deploy that has it."""
    model: str
    call_site: str
    request_id: str
    """An example."""
    detail: str
    fix: str


class DroppedThinking(Struct, kw_only=True):
    """The mean turn whose thinking was dropped, beside the mean turn that kept its thinking."""

    service: str
    turns: int
    output_tokens: float
    seconds: float | None
    healthy_turns: int
    healthy_output_tokens: float | None
    healthy_seconds: float | None
