"""Builds the message for a request that passed the prefix check."""

from dataclasses import dataclass

from .binding import Verdict, report
from .cache import Cache
from .context_editing import edit_context
from .errors import ApiError
from .prefix import World
from .prompt import Prompt, count_tokens, render
from .replies import Reply, default_content
from .request import THINKING, Json, Request, is_summary
from .signatures import ResumptionSeal, sign, verify
from .signing import Signer

THINKING_TOKENS = 40


def read_prompt(request: Request, verdict: Verdict, world: World) -> tuple[Prompt, list[Json]]:
    """The prompt that reaches the model, and the context edits made to it."""
    dropped = {failure.path for failure in verdict.failures if failure.outcome == "dropped"}
    kept = [placed for placed in request.blocks if placed.path not in dropped]
    blocks, applied = edit_context(kept, _edits(request))
    return render(request, blocks, world), applied


@dataclass
class Generator:
    signer: Signer
    cache: Cache

    def generate(
        self,
        request: Request,
        verdict: Verdict,
        prompt: Prompt,
        applied: list[Json],
        reply: Reply,
        now: float,
    ) -> Json:
        content, stop_reason = self._content(request, verdict, reply, prompt)
        usage = _usage(self.cache.use(prompt, now, reply.latency), content, request)
        message: Json = {
            "model": reply.fallback_model or request.body["model"],
            "id": self.signer.new_id("msg"),
            "type": "message",
            "role": "assistant",
            "content": content,
            "stop_reason": stop_reason,
            "stop_sequence": None,
            "stop_details": _stop_details(request, verdict, stop_reason),
            "usage": usage | reply.usage,
            "diagnostics": None,
        }
        if request.setting("context_management"):
            message["context_management"] = {"applied_edits": applied}
        if request.body.get("diagnostics") is not None:
            previous = request.setting("diagnostics").get("previous_message_id")
            message["diagnostics"] = self.cache.diagnose(prompt, message["id"], previous)
        return message | report(request, verdict)

    def _content(
        self, request: Request, verdict: Verdict, reply: Reply, prompt: Prompt
    ) -> tuple[list[Json], str]:
        summary = f"Simulated summary of {len(request.body['messages'])} messages."
        if request.setting("compaction"):
            return [self.signer.summarize(summary, verdict.prefix)], "compaction"
        content = default_content(request) if reply.content is None else reply.content
        for edit in _edits(request):
            trigger = (edit.get("trigger") or {}).get("value", 150_000)
            if edit["type"].startswith("compact_") and prompt.tokens > trigger:
                block = {"type": "compaction", "content": summary}
                if edit.get("pause_after_compaction"):
                    return [block], "compaction"
                content = [block, *content]
        content = self.signer.complete(content, request, verdict.prefix)
        calls = bool(content) and content[-1]["type"] == "tool_use"
        return content, reply.stop_reason or ("tool_use" if calls else "end_turn")


def _edits(request: Request) -> list[Json]:
    return request.setting("context_management").get("edits") or []


def _output_tokens(content: list[Json]) -> int:
    return sum(THINKING_TOKENS if b["type"] in THINKING else count_tokens(b) for b in content)


def _uncached(input_tokens: int, output_tokens: int) -> Json:
    return {
        "input_tokens": input_tokens,
        "cache_creation_input_tokens": 0,
        "cache_read_input_tokens": 0,
        "cache_creation": {"ephemeral_5m_input_tokens": 0, "ephemeral_1h_input_tokens": 0},
        "output_tokens": output_tokens,
    }


def _usage(inputs: Json, content: list[Json], request: Request) -> Json:
    usage = inputs | {"output_tokens": _output_tokens(content)}
    kinds = [block["type"] for block in content]
    if content and (is_summary(content[0]) or request.setting("compaction")):
        # The summarizing pass reads the prompt, and is billed only through `iterations`.
        summary, rest = count_tokens(content[0]["content"]), content[1:]
        iterations = [inputs | {"output_tokens": summary, "type": "compaction"}]
        usage = _uncached(summary if rest else 0, _output_tokens(rest))
        if rest:
            iterations.append(usage | {"type": "message"})
        usage["iterations"] = iterations
    elif "fallback" in kinds:
        at = kinds.index("fallback")
        declined = inputs | {"output_tokens": _output_tokens(content[:at])}
        size = sum(count for name, count in inputs.items() if name.endswith("input_tokens"))
        usage = _uncached(size, _output_tokens(content[at + 1 :]))
        usage["iterations"] = [
            declined | {"type": "message", "model": request.body["model"]},
            usage | {"type": "fallback_message", "model": content[at]["to"]["model"]},
        ]
    thinking_tokens = THINKING_TOKENS * sum(kind in THINKING for kind in kinds)
    usage["output_tokens_details"] = {
        "thinking_tokens": min(thinking_tokens, usage["output_tokens"])
    }
    usage["service_tier"] = "standard"
    usage["inference_geo"] = request.body.get("inference_geo") or "global"
    usage["speed"] = request.body.get("speed") or "standard"
    return usage


def _stop_details(request: Request, verdict: Verdict, stop_reason: str) -> Json | None:
    resumable = request.setting("resumption").get("type") == "enabled"
    if not resumable or stop_reason not in ("max_tokens", "pause_turn"):
        return None
    token = sign(ResumptionSeal(verdict.prefix.context))
    return {"type": stop_reason, "resumption": {"type": "available", "token": token}}


def check_resumption(request: Request, verdict: Verdict) -> None:
    token = request.setting("resumption").get("token")
    if token is None:
        return
    seal = verify(token, ResumptionSeal)
    if seal is None:
        raise ApiError(400, "`resumption.token` is not valid.", "resumption_token_invalid")
    if seal.context != verdict.prefix.context:
        raise ApiError(
            400, "This request differs from the one that paused.", "resumption_request_changed"
        )
