"""A validated request, with its messages laid out as one list of blocks."""

import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, NamedTuple, NotRequired, TypedDict

import msgspec

from .errors import ApiError
from .models import family

Json = dict[str, Any]

REPORTING_BETA = "thinking-binding-controls-2026-08-01"
THINKING = ("thinking", "redacted_thinking")


@dataclass(frozen=True)
class Account:
    """Who an API key belongs to. `enforced` decides models that leave it to the account."""

    organization: str
    workspace: str = "wrkspc_01Default"
    enforced: bool = True

    @classmethod
    def of_key(cls, key: str, *, enforced: bool) -> "Account":
        return cls(str(uuid.uuid5(uuid.NAMESPACE_OID, key)), enforced=enforced)


class Placed(NamedTuple):
    """A content block and where it stands."""

    block: Json
    message: Json
    path: str
    # Errors count messages after system and same-role ones have joined their predecessor.
    folded_path: str


@dataclass
class Request:
    body: Json
    betas: set[str]
    account: Account
    end_user: str
    model: str
    behavior: str | None
    system: list[Json]
    tools: list[Json]
    blocks: list[Placed]

    @classmethod
    def build(cls, body: Json, headers: Mapping[str, str], account: Account) -> "Request":
        thinking = body.get("thinking") or {}
        request = cls(
            body=body,
            betas=parse_betas(headers),
            account=account,
            end_user=headers.get("anthropic-user-profile-id", ""),
            model=family(body["model"]),
            behavior=(thinking.get("block_binding") or {}).get("prefix_mismatch_behavior"),
            system=_without_billing_line(body.get("system")),
            tools=body.get("tools") or [],
            blocks=_place(body["messages"]),
        )
        if thinking.get("block_binding") is not None and (
            REPORTING_BETA not in request.betas or thinking["type"] in ("disabled", "between_tools")
        ):
            field = f"thinking.{thinking['type']}.block_binding"
            raise ApiError(400, f"{field}: Extra inputs are not permitted")
        return request

    def setting(self, name: str) -> Json:
        return self.body.get(name) or {}


def parse_betas(headers: Mapping[str, str]) -> set[str]:
    return {beta.strip() for beta in headers.get("anthropic-beta", "").split(",")}


def as_blocks(content: str | list[Json] | None) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def _without_billing_line(system: str | list[Json] | None) -> list[Json]:
    """The Claude Agent SDK sends one as the first block, and the API takes it out."""
    blocks = as_blocks(system)
    first = blocks[0].get("text") if isinstance(system, list) and blocks else None
    is_billing = isinstance(first, str) and first.startswith("x-anthropic-billing-header:")
    return blocks[is_billing:]


def is_summary(block: Json) -> bool:
    """A threshold compaction block that succeeded: the API reads nothing before it."""
    return (
        block["type"] == "compaction" and bool(block.get("content")) and not block.get("signature")
    )


def _place(messages: list[Json]) -> list[Placed]:
    placed: list[Placed] = []
    turn, offset, role = -1, 0, None
    for i, message in enumerate(messages):
        if role is None or message["role"] not in (role, "system"):
            turn, offset, role = turn + 1, 0, message["role"]
        blocks = as_blocks(message.get("content"))
        if not blocks and message["role"] == "system":
            blocks = [{"type": "output_config"}]
        for j, block in enumerate(blocks):
            if is_summary(block):
                placed.clear()
            folded = f"messages.{turn}.content.{offset + j}"
            placed.append(Placed(block, message, f"messages.{i}.content.{j}", folded))
        offset += len(blocks)
    return placed


class _Block(TypedDict):
    type: str


class _Message(TypedDict):
    role: Literal["user", "assistant", "system"]
    content: NotRequired[str | list[_Block]]


class _Binding(TypedDict, total=False):
    prefix_mismatch_behavior: Literal["error", "drop_block"] | None


class _Thinking(TypedDict):
    type: str
    block_binding: NotRequired[_Binding | None]


class _Body(TypedDict):
    model: str
    messages: Annotated[list[_Message], msgspec.Meta(min_length=1)]
    system: NotRequired[str | list[_Block] | None]
    tools: NotRequired[list[Json] | None]
    thinking: NotRequired[_Thinking | None]
    tool_choice: NotRequired[Json | None]
    thread: NotRequired[dict[str, str] | None]
    diagnostics: NotRequired[dict[str, str | None] | None]
    resumption: NotRequired[dict[str, str | None] | None]


def parse(body: bytes) -> Json:
    try:
        parsed: Json = msgspec.json.decode(body)
        msgspec.convert(parsed, _Body)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise ApiError(400, f"The request body is not valid: {error}") from error
    return parsed
