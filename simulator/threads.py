"""Server-side threads: the API holds the history, and a request sends only what is new."""

from typing import NamedTuple

from .errors import ApiError
from .recent import Recent
from .request import Json, Request

IDLE_SECONDS = 300
_HELD = ("system", "tools")
_FIXED = ("model", "thinking")


class _Thread(NamedTuple):
    body: Json
    betas: set[str]
    organization: str
    used: float


class Threads:
    def __init__(self) -> None:
        self._threads: Recent[str, _Thread] = Recent(10_000)

    def expand(self, body: Json, betas: set[str], organization: str, now: float) -> Json:
        """The request that a continuation stands for. Any other request comes back as it is."""
        if (body.get("thread") or {}).get("type") != "continue":
            return body
        thread = self._threads.get(body["thread"]["previous_message_id"])
        if not thread or thread.organization != organization or now - thread.used > IDLE_SECONDS:
            raise ApiError(
                404, "No thread was found for `previous_message_id`.", "thread_not_found"
            )
        for name in _HELD:
            if body.get(name) is not None:
                raise ApiError(400, f"{name}: Not permitted when `thread.type` is `continue`")
        changed = [name for name in _FIXED if body.get(name) != thread.body.get(name)]
        if betas != thread.betas:
            changed.append("anthropic-beta")
        if changed:
            raise ApiError(
                400,
                f"`{changed[0]}` differs from the request that created this thread.",
                "thread_fingerprint_mismatch",
            )
        held = {name: thread.body.get(name) for name in _HELD}
        return {**body, **held, "messages": thread.body["messages"] + body["messages"]}

    def hold(self, request: Request, reply: Json, now: float) -> None:
        history = [*request.body["messages"], {"role": "assistant", "content": reply["content"]}]
        if reply["stop_reason"] == "compaction":
            history = history[-1:]
        body = {**request.body, "messages": history}
        self._threads[reply["id"]] = _Thread(body, request.betas, request.account.organization, now)
