"""Completes a reply's blocks: ids for tool calls, and signatures bound to what precedes them."""

import copy
import random
import string
from array import array
from collections.abc import Sequence

from .canonical import digest
from .models import family
from .prefix import Prefix
from .recent import Recent
from .request import THINKING, Json, Request
from .signatures import CompactionSeal, ThinkingSeal, sign

_ASSISTANT = {"role": "assistant"}
_ID_PREFIXES = {"tool_use": "toolu", "server_tool_use": "srvtoolu", "mcp_tool_use": "mcptoolu"}


class Signer:
    def __init__(self, seed: int | str | None) -> None:
        self._random = random.Random(seed)
        # What preceded each recent thinking block. Only the diagnosis sentence needs it.
        self.trails: Recent[int, Sequence[int]] = Recent(10_000)

    def new_id(self, prefix: str) -> str:
        letters = self._random.choices(string.ascii_letters + string.digits, k=22)
        return f"{prefix}_01{''.join(letters)}"

    def complete(self, content: list[Json], request: Request, prefix: Prefix) -> list[Json]:
        """Return finished copies of the blocks, and advance `prefix` past them."""
        blocks = [dict(block) for block in content]
        call_id = None
        for block in blocks:
            if block["type"] in _ID_PREFIXES:
                call_id = block.setdefault("id", self.new_id(_ID_PREFIXES[block["type"]]))
            elif block["type"].endswith("_tool_result"):
                block.setdefault("tool_use_id", call_id)
        marker = max((i for i, b in enumerate(blocks) if b["type"] == "fallback"), default=None)
        if marker is None:
            self._sign(blocks, request.model, request, prefix)
            return blocks
        # The next model never sees the thinking and client tool calls of the one that declined.
        declined = blocks[:marker]
        self._sign(declined, request.model, request, copy.deepcopy(prefix))
        seen = [block for block in declined if block["type"] not in (*THINKING, "tool_use")]
        self._sign(seen + blocks[marker:], family(blocks[marker]["to"]["model"]), request, prefix)
        return blocks

    def summarize(self, summary: str, prefix: Prefix) -> Json:
        """The signed block of an on-demand compaction."""
        lineage = [*prefix.compactions, self._random.getrandbits(63)]
        seal = CompactionSeal(digest(summary), prefix.context, lineage)
        return {"type": "compaction", "content": summary, "signature": sign(seal)}

    def _sign(self, blocks: list[Json], model: str, request: Request, prefix: Prefix) -> None:
        for block in blocks:
            if block["type"] not in THINKING:
                prefix.add(block, _ASSISTANT)
                continue
            seal = ThinkingSeal(
                id=self._random.getrandbits(63),
                model=model,
                organization=request.account.organization,
                end_user=request.end_user,
                text=digest(block.get("thinking", "")),
                context=prefix.context,
                sent_before=prefix.sent_before,
                kept_before=prefix.kept_before,
                adjacent=prefix.last == "thinking",
                compaction=prefix.compactions[-1],
            )
            block["signature" if block["type"] == "thinking" else "data"] = sign(seal)
            self.trails[seal.id] = array("Q", prefix.trail)
            prefix.add_thinking(seal.id, kept=True)
