"""What the analysis finds. Field names are the JSON that users get."""

from typing import TYPE_CHECKING, Literal, Self

from msgspec import Struct, field

from prefixwatch.core.exchange import Exchange

if TYPE_CHECKING:
    from prefixwatch.core.causes import Cause, Edit, MissCause, Rejection, WarningKind
else:
    # A newer version may have stored or served a name that this one does not know. It must still be
    # shown, so only the type checker holds findings to the vocabulary, and decoding takes any text.
    Cause = Edit = MissCause = Rejection = WarningKind = str

PREFIX_MISMATCH = "prefix_binding_mismatch"
MODEL_MISMATCH = "model_binding_mismatch"
ORGANIZATION_MISMATCH = "organization_binding_mismatch"

Outcome = Literal["dropped", "rejected", "allowed", "unreported"]


class Change(Struct, frozen=True):
    """One difference between a request and the exchange that produced a block in it."""

    path: str
    """Indexed in the failing request. For a removal, where the item should be."""
    cause: Edit
    detail: str
    """What fingerprints can tell: a tool's name, a line of `system`, sizes."""
    produced_path: str | None = None
    """The same item in the producing exchange, whose reply counts as its last message."""
    removed: bool = False
    tools: tuple[str, ...] = ()
    """The names of the tools that it is about."""


class Finding(Struct, kw_only=True):
    """What every finding says of whose code it was. Each field is empty where that is unknown."""

    call_site: str = ""
    """The application's innermost frame: `support/agent.py:39 in Agent.turn`."""
    producer_call_site: str = ""
    """The same, for the earlier request that this one was compared with."""
    framework: str = ""
    made_by: str = ""
    """The framework's component that causes this, or the function that most likely does."""
    edit_site: str = ""
    """In tests only: the line that made the changed text."""
    for_now: str = ""
    """What keeps requests working until the fix is deployed."""
    producer_key: int = 0
    producer_request_id: str = ""
    producer_service: str = ""
    producer_version: str = ""

    def name_producer(self, producer: Exchange | None) -> Self:
        """Records the earlier request that this one was compared with, if it was seen."""
        if producer:
            self.producer_key, self.producer_request_id = producer.key, producer.request_id
            self.producer_service, self.producer_version = producer.service, producer.version
            self.producer_call_site = producer.call_site
        return self


class Mismatch(Finding, kw_only=True):
    """One request and one reason."""

    reason: str
    outcome: Outcome
    incident: str
    block_path: str
    blocks: int
    cause: Cause
    fix: str
    detail: str = ""
    first_changed: str | None = None
    changes: list[str] = []
    edits: list[Change] = []
    """One for each of `changes`."""
    switched_from: str = field(default="", name="from")
    switched_to: str = field(default="", name="to")
    api_diagnosis: str = ""
    api_cause: str = ""
    """The API's diagnosis as one of our causes. It is all we have if the producer was not seen."""
    api_place: str = ""
    edited_by: Literal["", "caller", "gateway"] = ""
    """Known where the call was seen on both sides of a gateway."""
    recovery: str = ""
    """What prefixwatch changed so that this request would pass."""


class RequestWarning(Finding, kw_only=True):
    """A warning: something is wrong, but it is not a mismatch."""

    kind: WarningKind
    path: str | None = None
    detail: str = ""
    fix: str
    cause: Cause | Rejection | None = None
    """The edit, switch or fault that is behind it, where one is known."""
    first_changed: str | None = None
    rejected: bool = False
    """The request got a 400 for it."""


class CacheMiss(Finding, kw_only=True):
    """A request that read less than its predecessor left for it."""

    cause: MissCause
    fix: str
    missed_tokens: int
    wasted_usd: float | None
    """None where the model has no price."""
    estimated: bool = False
    first_changed: str | None = None
    edit: Edit | None = None
    parameter: str | None = None
    detail: str = ""
    also: str | None = None
    """For `ttl_expired`, a cause that would have made it miss all the same."""
    dropped_for: str = ""
    """For `thinking_removed`, the API's reason if it was the API that dropped the block."""
    api_diagnosis: str = ""
    # Of the whole request
    cost_usd: float = 0.0
    prompt_tokens: int = 0
    cache_read_tokens: int = 0
