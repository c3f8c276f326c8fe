"""The prompt cache, and the `diagnostics` that say why a request missed it."""

from typing import NamedTuple

from .models import minimum_cached_tokens
from .prompt import TTL_SECONDS, Prompt
from .recent import Recent
from .request import Json

LOOKBACK = 20


class _Entry(NamedTuple):
    readable: float
    used: float
    ttl: int


class Cache:
    def __init__(self) -> None:
        self._entries: Recent[int, _Entry] = Recent(500_000)
        self._prompts: Recent[str, Prompt] = Recent(1_000)

    def use(self, prompt: Prompt, now: float, latency: float) -> Json:
        """Read and write the cache for a request that began at `now`; return its input usage."""
        points = prompt.points
        hits = [hit for end in prompt.breakpoints if (hit := self._find(prompt, end, now)) >= 0]
        read = cached = points[max(hits)].tokens if hits else 0
        for key in (points[hit].key for hit in hits):
            self._entries[key] = self._entries[key]._replace(used=now)
        written = dict.fromkeys(TTL_SECONDS.values(), 0)
        for index, ttl in prompt.breakpoints.items():
            point = points[index]
            if index in hits or point.tokens < minimum_cached_tokens(prompt.model):
                continue
            pending = self._entries.get(point.key)
            readable = now + latency
            if pending and pending.readable > now:
                readable = min(readable, pending.readable)
            self._entries[point.key] = _Entry(readable, now, ttl)
            written[ttl] += max(0, point.tokens - cached)
            cached = max(cached, point.tokens)
        return {
            "input_tokens": prompt.tokens - cached,
            "cache_creation_input_tokens": cached - read,
            "cache_read_input_tokens": read,
            "cache_creation": {
                f"ephemeral_{name}_input_tokens": written[ttl] for name, ttl in TTL_SECONDS.items()
            },
        }

    def _find(self, prompt: Prompt, end: int, now: float) -> int:
        for index in range(end, -1, -1):
            point = prompt.points[index]
            if prompt.points[end].position - point.position >= LOOKBACK:
                break
            entry = self._entries.get(point.key)
            if entry and entry.readable <= now <= entry.used + entry.ttl:
                return index
        return -1

    def diagnose(self, prompt: Prompt, message_id: str, previous_id: str | None) -> Json | None:
        """Compare with an earlier request that also asked for diagnostics."""
        self._prompts[message_id] = prompt
        if previous_id is None:
            return None
        previous = self._prompts.get(previous_id)
        if previous is None:
            return {"cache_miss_reason": {"type": "previous_message_not_found"}}
        shared = 0
        for then, now in zip(previous.points, prompt.points, strict=False):
            if then.key != now.key:
                break
            shared = then.tokens
        else:
            return None
        reason: Json = {"type": "unavailable"}
        if (previous.model, previous.speed) != (prompt.model, prompt.speed):
            reason["type"] = "model_changed"
        elif "tools" in (then.section, now.section):
            reason["type"] = "tools_changed"
        elif "system" in (then.section, now.section):
            reason["type"] = "system_changed"
        elif previous.parameters["messages"] == prompt.parameters["messages"]:
            reason["type"] = "messages_changed"
        if reason["type"] != "unavailable":
            reason["cache_missed_input_tokens"] = previous.tokens - shared
        return {"cache_miss_reason": reason}
