"""A running digest of a conversation, fed one block at a time."""

from dataclasses import dataclass, field

from . import models
from .canonical import bound, digest, is_blank, message_fields, referenced_tools
from .errors import ApiError
from .request import Json, Request, is_summary
from .signatures import CompactionSeal, Context, verify


@dataclass
class World:
    """What the API adds to a prompt unseen by the client. Changing it edits every conversation."""

    # The content behind each URL, without its query.
    urls: dict[str, str] = field(default_factory=dict)
    # The tools that each MCP server lists, by server name.
    mcp_tools: dict[str, list[Json]] = field(default_factory=dict)
    # Betas that inject a server tool.
    tool_betas: set[str] = field(default_factory=set)

    def injected_tools(self, request: Request) -> list[Json]:
        tools = [{"beta": beta} for beta in sorted(self.tool_betas & request.betas)]
        if self.mcp_tools and request.model in models.BINDS_MCP_LISTINGS:
            echoed = {p.block.get("mcp_server_name") for p in request.blocks}
            for tool in request.tools:
                server = tool.get("mcp_server_name")
                if server and not tool.get("tools") and server not in echoed:
                    tools += self.mcp_tools.get(server, [])
        return tools


class Prefix:
    def __init__(self, request: Request, world: World) -> None:
        self._urls = urls = world.urls
        self._system = digest([bound(b, urls) for b in request.system if not is_blank(b)])
        self._deferred: dict[str | None, int] = {}
        offered = []
        for tool in request.tools + world.injected_tools(request):
            if tool.get("defer_loading"):
                self._deferred[tool.get("name")] = digest(bound(tool, urls))
            else:
                offered.append(digest(bound(tool, urls)))
        self._tools = digest(sorted(offered))
        self._restart()

    def _restart(self) -> None:
        self._loaded_tools = self._messages = 0
        self.compactions = [0]
        # One digest for each block that counts, to say where two conversations part.
        self.trail: list[int] = []
        self.sent_before = self.kept_before = 0
        # What the last block was: "thinking", "blank" text that follows thinking, or "other".
        self.last = "other"

    @property
    def context(self) -> Context:
        return Context(self._system, self._tools, self._loaded_tools, self._messages)

    def add_thinking(self, block_id: int, *, kept: bool) -> None:
        self.sent_before = block_id
        if kept:
            self.kept_before = block_id
        self.last = "thinking"

    def add(self, block: Json, message: Json) -> bool:
        """Take in a block that is not thinking, and say whether it counts."""
        if is_blank(block) or (block["type"] == "compaction" and not block.get("content")):
            self.last = "other" if self.last == "other" else "blank"
            return False
        if is_summary(block):
            self._restart()
        part = digest((message_fields(message), bound(block, self._urls)))
        if block["type"] == "compaction" and block.get("signature") and not self.trail:
            self._resume_from(block)
        else:
            self._messages = digest(part, self._messages)
        if self._deferred:
            for name in referenced_tools(block):
                if name in self._deferred:
                    self._loaded_tools = digest(self._deferred[name], self._loaded_tools)
        self.trail.append(part)
        self.last = "other"
        return True

    def _resume_from(self, block: Json) -> None:
        """A signed summary stands for the messages it replaced, so a kept tail stays valid."""
        seal = verify(block["signature"], CompactionSeal)
        if seal is None or seal.text != digest(block["content"]):
            raise ApiError(400, "messages.0.content.0: Invalid `signature` in `compaction` block")
        self._messages, self._loaded_tools = seal.context.messages, seal.context.loaded_tools
        self.compactions = seal.lineage
