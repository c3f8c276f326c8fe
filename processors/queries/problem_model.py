"""Problems as the API gives them. Field names are the JSON that users get."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

State = Literal["regressed", "open", "snoozed", "resolved"]
Severity = Literal["critical", "warning", "info"]
"""Both are in order of urgency."""
Sort = Literal["priority", "last_seen", "first_seen", "requests", "incidents", "wasted_usd"]

LATENT = "latent_mismatch"
ANALYSIS_BEHIND = "enough requests are stored, but not all of them have been analysed"


class VersionFigures(Struct):
    version: str
    requests: int
    """All of this deploy's requests in the range, failing or not."""
    own: dict[str, int] = {}
    inherited: dict[str, int] = {}
    """Both count failures by outcome."""

    @property
    def failures(self) -> int:
        return sum(self.own.values()) + sum(self.inherited.values())


class Example(Struct, kw_only=True):
    time: datetime
    version: str
    model: str
    outcome: str
    own: bool
    request_id: str
    trace_id: str
    incident: str
    """Empty unless it is a mismatch."""
    tenant: str
    conversation: str
    first_changed: str
    detail: str


class Problem(Struct, kw_only=True):
    id: str
    state: State
    severity: Severity
    service: str
    environment: str
    kind: str
    cause: str
    place: str
    fix: str
    for_now: str
    """What stops the harm until the fix is out, if anything does."""
    rollout_only: bool
    """Every failure so far was inherited from another deploy."""

    # Within the range and filters that were asked for
    requests: int
    rejected: int
    incidents: int
    conversations: int
    tenants: int
    wasted_usd: float | None
    """None where none of the waste has a price."""
    unpriced_requests: int
    versions: list[VersionFigures]
    """Oldest first, with the later deploys that had no failure."""
    conversation_share: float | None = None
    """Of a `latent_mismatch`: the share of conversations that will break on a model that checks."""

    # Over all that is stored
    first_seen: datetime
    last_seen: datetime
    first_version: str
    resolved_at: datetime | None
    """When it was last resolved, even if it has regressed since."""
    resolved_in: str
    snoozed_until: datetime | None

    example: Example
    """The latest failure in the range. An own one comes first, and then a 400."""
    call_site: str
    producer_call_site: str
    framework: str
    made_by: str

    @property
    def title(self) -> str:
        return f"{self.cause} at {self.place}" if self.place else self.cause


class LatentShare(Struct):
    """Of the conversations on models that do not check yet, those that would break."""

    affected: int
    conversations: int
    share: float


class ProblemList(Struct, kw_only=True):
    problems: list[Problem]
    next: str | None
    total: int
    states: dict[State, int]
    """How many there are in each state, whichever states were asked for."""
    wasted_usd: float | None
    unpriced_requests: int
    latent: LatentShare | None
    since: datetime | None
    until: datetime | None
    filters: dict[str, str]
    sort: str


class TenantFigures(Struct):
    tenant: str
    requests: int
    rejected: int
    conversations: int
    wasted_usd: float | None


class Stuck(Struct):
    """A conversation that was refused with a 400, and has had no answer since."""

    conversation: str
    tenant: str
    incident: str
    version: str
    rejected: int
    last_seen: datetime


class Point(Struct):
    start: datetime
    own: int
    inherited: int


class ProblemDetail(Problem, kw_only=True):
    by_tenant: list[TenantFigures]
    stuck: list[Stuck]
    """Both list only the worst few. `tenants` and `stuck_conversations` count all."""
    stuck_conversations: int
    timeline: list[Point]
    step_seconds: int
    since: datetime | None
    until: datetime | None
    filters: dict[str, str]


class Verification(Struct, kw_only=True):
    verdict: Literal["clean", "failing", "too_early"]
    reason: str
    problem: str
    """Empty where a whole service was asked about."""
    service: str
    version: str
    requests: int
    """The answered requests that were looked at, which are the latest."""
    own: int
    inherited: int
    conversations: int
    """Those with at least `turns` answered requests in this version."""
    needed: int
    turns: int
    unexplained: int
    """Conversations that failed for no known cause or could not be compared. They prove nothing."""
    new_problems: list[Problem]
