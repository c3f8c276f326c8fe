"""One HTTP attempt, as a span carries it and as the analysis reads it.

A field's `name` is its span attribute. Attributes at their default are left off the span.
"""

from typing import Literal

from msgspec import Struct, field

from prefixwatch.core.causes import Rejection

SCOPE = "prefixwatch"
REPORTING_BETA = "thinking-binding-controls-2026-08-01"
DROP_BLOCK, STRIP_THINKING = "drop_block", "strip_thinking"

Operation = Literal["generate", "count_tokens", "stand_in"]
"""A `stand_in` is made up for the producer of a block whose response was not captured."""

ErrorKind = Literal[
    "",
    "binding",
    "signature_corrupted",
    "thinking_modified",
    "thinking_expected",
    "beta_missing",
    Rejection,
    "other",
]
"""What a 400 was for. `other` is one that the history and its breakpoints did not cause."""

RESOURCE_FIELDS = {
    "service": ("service.name",),
    "version": ("service.version",),
    "environment": ("deployment.environment.name", "deployment.environment"),
}
"""The resource attributes that give each of these fields. The first that is set counts."""

SPAN_FIELDS = ("time_ns", "duration_ns", "trace_id", "span_id", *RESOURCE_FIELDS)
"""Held by the span itself or its resource, not by attributes."""

PROMPT_FIELDS = ("messages", "system", "system_lines")
"""The bulk of an exchange, which an outline of it leaves out."""


class Exchange(Struct, kw_only=True, omit_defaults=True, gc=False):
    time_ns: int = 0
    """When the request began, or 0 where a capture does not say."""
    duration_ns: int = 0
    trace_id: str = ""
    span_id: str = ""
    """One request may be seen in several spans. In a capture, this is hex in file order."""
    service: str = ""
    version: str = ""
    environment: str = ""

    key: int = field(name="prefixwatch.request.key")
    """Spans that share it count as one request. It hashes the request id, else the span id.

    On either side of LiteLLM, the message id comes first.
    """
    operation: Operation = field(default="generate", name="prefixwatch.operation")
    behind_gateway: bool = field(default=False, name="prefixwatch.behind_gateway")
    """Seen between a gateway and the API, so this is the request as the API got it."""
    tenant: str = field(default="", name="prefixwatch.tenant")
    tags: tuple[str, ...] = field(default=(), name="prefixwatch.tags")
    conversation_id: str = field(default="", name="gen_ai.conversation.id")
    """Set by the caller, for reports. Nothing is linked by it."""

    # Whose code made the call. Paths are relative to an import root.
    call_site: str = field(default="", name="prefixwatch.code.call_site")
    """The application's innermost frame: `support/agent.py:39 in Agent.turn`."""
    framework: str = field(default="", name="prefixwatch.code.framework")
    """Such as `langchain 1.7.1`, from the stack or from `User-Agent`."""
    frames: tuple[str, ...] = field(default=(), name="prefixwatch.code.frames")
    """The frames of the stack that may have edited the history."""

    # The request
    provider: str = field(default="", name="gen_ai.provider.name")
    regional: bool = field(default=False, name="prefixwatch.regional")
    request_model: str = field(default="", name="gen_ai.request.model")
    model: str = field(default="", name="prefixwatch.model")
    """The model that answered, else the one asked for, without platform prefix or date."""
    betas: tuple[str, ...] = field(default=(), name="anthropic.beta")
    mismatch_behavior: str = field(default="", name="anthropic.prefix_mismatch_behavior")
    parameters: tuple[str, ...] = field(default=(), name="prefixwatch.parameters")
    """Sorted `name=digest` of each request parameter that the prompt cache depends on."""
    automatic_cache: str = field(default="", name="prefixwatch.automatic_cache")
    """The TTL of a top-level `cache_control`: 5m or 1h."""
    continues_thread: bool = field(default=False, name="prefixwatch.continues_thread")
    """The server holds the history: `messages` has only what follows `previous_link`'s reply."""
    recovery: str = field(default="", name="prefixwatch.recovery")
    """What prefixwatch changed to get past a binding 400: DROP_BLOCK or STRIP_THINKING.

    With the second, the fingerprints are still of the caller's request, thinking included.
    """

    # The response
    status: int = field(default=0, name="http.response.status_code")
    """0 where there was no response, or none was captured."""
    error_type: str = field(default="", name="error.type")
    """Set on any failure: the API's error type, or the class of a transport error."""
    error_kind: ErrorKind = field(default="", name="prefixwatch.error.kind")
    error_path: str = field(default="", name="prefixwatch.error.path")
    """The block that a 400 names, by the API's folded index."""
    diagnosis: str = field(default="", name="prefixwatch.error.diagnosis")
    diagnosis_header: str = field(default="", name="anthropic.thinking_prefix_mismatch")
    request_id: str = field(default="", name="anthropic.request.id")
    organization: str = field(default="", name="anthropic.organization.id")
    workspace: str = field(default="", name="anthropic.workspace.id")
    stop_reason: str = field(default="", name="anthropic.message.stop_reason")
    """Empty if the reply was cut off; its finished blocks are fingerprinted all the same."""
    stop_category: str = field(default="", name="anthropic.message.stop_details.category")
    transformations: int = field(default=-1, name="anthropic.input_transformations.count")
    """-1 where the array was absent, which is not the same as empty."""
    transformation_types: tuple[str, ...] = field(
        default=(), name="anthropic.input_transformations.types"
    )
    transformation_reasons: tuple[str, ...] = field(
        default=(), name="anthropic.input_transformations.reasons"
    )
    transformation_paths: tuple[str, ...] = field(
        default=(), name="anthropic.input_transformations.paths"
    )
    context_edits: int = field(default=0, name="prefixwatch.context_edits")
    """How many edits the server's context management applied."""
    cache_miss_reason: str = field(default="", name="anthropic.diagnostics.cache_miss_reason")

    # Top-level usage, as the API counts it: input_tokens leaves out the cache
    input_tokens: int = field(default=0, name="prefixwatch.usage.input")
    output_tokens: int = field(default=0, name="prefixwatch.usage.output")
    cache_read_tokens: int = field(default=0, name="prefixwatch.usage.cache_read")
    cache_write_5m_tokens: int = field(default=0, name="prefixwatch.usage.cache_write_5m")
    cache_write_1h_tokens: int = field(default=0, name="prefixwatch.usage.cache_write_1h")
    web_searches: int = field(default=0, name="prefixwatch.usage.web_searches")
    iterations: tuple[str, ...] = field(default=(), name="prefixwatch.usage.iterations")
    """Each as `type,model,input,output,read,write_5m,write_1h`; model may be empty."""
    service_tier: str = field(default="", name="anthropic.response.service_tier")
    speed: str = field(default="", name="prefixwatch.speed")
    inference_geo: str = field(default="", name="prefixwatch.inference_geo")
    fallback_credit: str = field(default="", name="prefixwatch.fallback_credit")

    # Fingerprints: see core.fingerprints
    format: int = field(default=0, name="prefixwatch.fingerprint.format")
    key_id: int = field(default=0, name="prefixwatch.fingerprint.key_id")
    length: int = field(default=0, name="prefixwatch.fingerprint.length")
    """Characters in tools, system, messages and reply together, which shows truncation."""
    tools: str = field(default="", name="prefixwatch.fingerprint.tools")
    tool_names: str = field(default="", name="prefixwatch.fingerprint.tool_names")
    """Comma-separated, one for each record of `tools`."""
    system: str = field(default="", name="prefixwatch.fingerprint.system")
    system_lines: str = field(default="", name="prefixwatch.fingerprint.system_lines")
    """For each system block, base64 of a 3-byte keyed digest a line; comma-separated."""
    billing_line: bool = field(default=False, name="prefixwatch.fingerprint.billing_line")
    """`system` opens with a billing line that the digests leave out. 0.2.0 kept it in them."""
    messages: str = field(default="", name="prefixwatch.fingerprint.messages")
    reply: str = field(default="", name="prefixwatch.fingerprint.reply")
    """The reply, fingerprinted as the assistant message that should come back."""
    called_tools: str = field(default="", name="prefixwatch.fingerprint.called_tools")
    """The name in each `tool_use` block of the reply, comma-separated."""

    # Digests of fingerprints, each a digest63. `head` is head_content().
    bound_digest: int = field(default=0, name="prefixwatch.digest.bound")
    """Of head + bound_content(messages): what the reply's thinking is bound to."""
    prefix_digest: int = field(default=0, name="prefixwatch.digest.prefix")
    """Of head + deferred_content(tools) + bound_content(m) + chain_content(each of m).

    m is the messages up to and including the last assistant message.
    """
    full_digest: int = field(default=0, name="prefixwatch.digest.full")
    """The same for messages + reply: an append-only successor has it as its prefix_digest."""

    # Links. They are integers, so they survive a limit on the length of attributes.
    reply_links: tuple[int, ...] = field(default=(), name="prefixwatch.link.reply")
    """What later requests may name this reply by.

    Each thinking block; an on-demand compaction block; the first tool call, or else the content
    link, which is digest63(bound_content(messages + reply)), and its `text_link` if it has one;
    and the message id, if the request has `thread`.
    """
    previous_link: int = field(default=0, name="prefixwatch.link.previous")
    """The reply that this request continues.

    A thread's previous_message_id. Otherwise, of the last assistant message: its last thinking
    block, else its first tool call, else the content link of the messages that end with it.
    """
    last_thinking_link: int = field(default=0, name="prefixwatch.link.last_thinking")
    """The last thinking block in `messages`."""
    last_kept_link: int = field(default=0, name="prefixwatch.link.last_kept")
    """The last one that the API did not drop, other than for its model."""
    failing_link: int = field(default=0, name="prefixwatch.link.failing")
    """The first block that the API names, in `input_transformations` or a 400."""
    conversation: int = field(default=0, name="prefixwatch.link.conversation")
    """Groups turns for storage and display; nothing is linked by it.

    The first tool call or content link of the first assistant message, which on a first turn is
    the reply. For a thread's continuation, `previous_link`. Failing those, `key`.
    """

    @property
    def succeeded(self) -> bool:
        return self.status == 200 and not self.error_type

    @property
    def reported(self) -> bool:
        """The API refused it for its history, or did not read all of its thinking."""
        return self.transformations > 0 or self.error_kind not in ("", "other")

    @property
    def intact(self) -> bool:
        """Whether the fingerprints arrived whole. Not meaningful for an outline."""
        parts = (self.tools, self.system, self.messages, self.reply)
        return self.format > 0 and self.length == sum(map(len, parts))


def order(exchange: Exchange) -> tuple[int, str]:
    """Oldest first. In a capture, requests with the same time or none keep their file order."""
    return exchange.time_ns, exchange.span_id
