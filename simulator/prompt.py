"""A request as the cache sees it: a chain of keys with token counts and breakpoints."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec
from xxhash import xxh3_64_intdigest

from .canonical import digest, rendered
from .errors import ApiError
from .models import default_effort
from .prefix import World
from .request import THINKING, Json, Placed, Request

BYTES_PER_TOKEN = 4
# Every prompt ends with a few tokens that open the reply and are never cached.
CLOSING_TOKENS = 3
MAX_IMAGE_TOKENS = 1600
MAX_BREAKPOINTS = 4
TTL_SECONDS = {"5m": 300, "1h": 3600}


def count_tokens(value: Any) -> int:
    return len(msgspec.json.encode(value)) // BYTES_PER_TOKEN


class Point(NamedTuple):
    """The prompt up to the end of one block."""

    key: int
    tokens: int
    # Lookback counts a run of tool calls, or of tool results, as one position.
    position: int
    section: str


@dataclass
class Prompt:
    model: str
    speed: str
    parameters: Json
    points: list[Point] = field(default_factory=list)
    # The TTL in seconds of each breakpoint, by index into `points`.
    breakpoints: dict[int, int] = field(default_factory=dict)
    tokens: int = CLOSING_TOKENS


def render(request: Request, blocks: list[Placed], world: World) -> Prompt:
    """`blocks` is what the model reads: the request's, less those dropped or cleared."""
    speed = request.body.get("speed") or "standard"
    prompt = Prompt(request.model, speed, _parameters(request, speed, blocks))
    tools = [t for t in request.tools + world.injected_tools(request) if not t.get("defer_loading")]
    search = [tool for tool in tools if tool.get("name") == "web_search" and "type" in tool]
    sections = {
        "tools": [("", tool) for tool in tools if tool not in search],
        "system": [("", block) for block in search + request.system],
        "messages": [(p.message["role"], p.block) for p in blocks if not _is_turn_scoped(p)],
    }
    key = tokens = position = 0
    last_cacheable = previous_kind = None
    for section, items in sections.items():
        key = digest(prompt.parameters[section], key)
        for role, block in items:
            data = rendered(block, world.urls)
            kind = block.get("type")
            key = xxh3_64_intdigest(role.encode() + data, key)
            tokens += (len(data) - _scaled_away(block)) // BYTES_PER_TOKEN
            position += kind != previous_kind or kind not in ("tool_use", "tool_result")
            previous_kind = kind
            if kind not in THINKING:
                last_cacheable = len(prompt.points)
            if block.get("cache_control"):
                prompt.breakpoints[len(prompt.points)] = _ttl(block["cache_control"])
            prompt.points.append(Point(key, tokens, position, section))
    if request.setting("cache_control") and last_cacheable is not None:
        prompt.breakpoints.setdefault(last_cacheable, _ttl(request.setting("cache_control")))
    _check_breakpoints(list(prompt.breakpoints.values()))
    prompt.tokens += tokens + _turn_scoped_tokens(blocks)
    return prompt


def _scaled_away(block: Json) -> int:
    """The bytes of base64 that cost nothing, because the API scales large images down."""
    if block.get("type") == "image":
        data = block.get("source", {}).get("data", "")
        return max(len(data) - MAX_IMAGE_TOKENS * BYTES_PER_TOKEN, 0)
    content = block.get("content")
    return sum(map(_scaled_away, content)) if isinstance(content, list) else 0


def _parameters(request: Request, speed: str, blocks: list[Placed]) -> Json:
    """The settings that invalidate the cache from the start of each section."""
    account, thinking = request.account, request.setting("thinking")
    results = [p.block.get("content") for p in blocks if p.block["type"] == "tool_result"]
    content = [p.block for p in blocks] + [b for r in results if isinstance(r, list) for b in r]
    return {
        "tools": (account.organization, account.workspace, request.model),
        "system": (
            speed,
            any(
                b["type"] == "document" and (b.get("citations") or {}).get("enabled")
                for b in content
            ),
        ),
        "messages": (
            request.setting("tool_choice") or {"type": "auto"},
            any(block["type"] == "image" for block in content),
            (thinking.get("type"), thinking.get("budget_tokens")),
            request.setting("output_config").get("effort") or default_effort(request.model),
        ),
    }


def _is_turn_scoped(placed: Placed) -> bool:
    return placed.message.get("clear_at") == "next_user_message"


def _turn_scoped_tokens(blocks: list[Placed]) -> int:
    """`clear_at` messages are read, uncached, until a user message follows them."""
    tokens = 0
    for placed in reversed(blocks):
        if placed.message["role"] == "user":
            break
        if _is_turn_scoped(placed):
            tokens += count_tokens(placed.block)
    return tokens


def _ttl(cache_control: Json) -> int:
    ttl = cache_control.get("ttl") or "5m"
    if ttl not in TTL_SECONDS:
        raise ApiError(400, "cache_control.ephemeral.ttl: Input should be '5m' or '1h'")
    return TTL_SECONDS[ttl]


def _check_breakpoints(ttls: list[int]) -> None:
    if len(ttls) > MAX_BREAKPOINTS:
        raise ApiError(
            400,
            f"A maximum of {MAX_BREAKPOINTS} blocks with cache_control may be provided. "
            f"Found {len(ttls)}.",
        )
    if ttls != sorted(ttls, reverse=True):
        raise ApiError(
            400,
            "a ttl='1h' cache_control block must not come after a ttl='5m' cache_control block.",
        )
