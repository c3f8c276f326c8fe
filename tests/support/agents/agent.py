"""One random agent: it converses with the simulator, and makes mistakes on the way."""

import copy

from prefixwatch.simulator import Reply, text, thinking, tool_use
from prefixwatch.simulator.models import family
from tests.support.agents import block_edits, content, head_edits, turn_edits
from tests.support.agents.client import COUNT_TOKENS, Client
from tests.support.agents.expectation import PREFIX
from tests.support.agents.harmless import HARMLESS, drop_thinking
from tests.support.agents.history import THINKING, message, tagged
from tests.support.agents.targets import fresh

EDITS = head_edits.EDITS + turn_edits.EDITS + block_edits.EDITS
MODELS = [
    f"claude-{name}" for name in ("fable-5-2", "fable-5-1", "opus-5-5", "sonnet-5-5", "opus-5")
]
THRESHOLD = {"type": "compact_20260112", "trigger": {"type": "input_tokens", "value": 1}}
CLEARING = {"type": "clear_tool_uses_20250919", "trigger": {"type": "tool_uses", "value": 3}}


class Driver(Client):
    def converse(self, agent, turns):
        for remaining in reversed(range(turns)):
            if remaining and self.chance(0.03):
                self.converse(copy.deepcopy(agent), min(remaining, 3))
            self.before_turn(agent)
            agent.history.messages += content.user_turn(self.rng, agent.history)
            self.change_history(agent)
            self.side_request(agent)
            self.generate(agent)

    def before_turn(self, agent):
        rng, history = self.rng, agent.history
        replies = [i for i, turn in enumerate(history.messages) if turn["role"] == "assistant"]
        if len(replies) > 1 and self.chance(0.04) and not agent.due_warnings:
            keep = rng.choice(replies[:-1]) + 1
            if history.free(*history.messages[keep - 1 :]):
                del history.messages[keep:]
                agent.thread, agent.failed_before = None, None
        if self.chance(0.04):
            agent.model, agent.thread = rng.choice(MODELS), None
        if self.chance(0.02):
            agent.api_key, agent.thread = rng.choice(list(self.simulator.accounts)), None
        # No request or response names the end user, so only a report can reveal the switch.
        if agent.behavior == "drop_block" and self.chance(0.02):
            agent.end_user, agent.thread = rng.choice(["", "uprof_1"]), None
        if len(replies) > 1 and self.chance(0.04) and not agent.due_warnings:
            self.compact(agent, rng.choice(replies) + 1)

    def change_history(self, agent):
        """Touch nothing that is new in this turn: changing what was never sent is no edit."""
        rng, history = self.rng, agent.history
        changes = [rng.choice(HARMLESS)] if self.chance(0.15) else []
        if agent.buggy and self.chance(0.3):
            agent.deploy += 1
            changes += rng.sample(EDITS, rng.choice([1, 2, 2, 4]))
        if not changes or len(history.messages) < 3 or agent.due_warnings:
            return
        held = [history.messages.pop()] if history.messages[-1]["role"] == "system" else []
        for change in changes:
            if change.__name__ not in history.barred:
                change(rng, history)
        if agent.buggy and agent.behavior == "drop_block" and self.chance(0.2):
            self.change_linked_file(history)
        history.messages += held
        agent.thread = None

    def change_linked_file(self, history):
        for turn in history.messages[:-1]:
            for block in turn["content"]:
                if "url" in block.get("source", ()) and history.free(turn):
                    # Forks share the file, so give this branch a changed copy under a new address.
                    url = block["source"]["url"] = fresh(self.rng, "https://files.test/").replace(
                        " ", ""
                    )
                    self.simulator.world.urls[url] = "other bytes"
                    history.touch(turn)
                    history.plant("unexplained", block)
                    return

    def compact(self, agent, count):
        """On-demand compaction of the first `count` messages, done right."""
        history = agent.history
        if "compact" in history.barred or not history.free(*history.messages[: count + 1]):
            return
        side = copy.deepcopy(agent)
        side.threaded = False
        del side.history.messages[count:]
        response = self.send(side, compaction={"type": "summarize"})
        if response.status == 200:
            history.messages[:count] = [message("assistant", *response.message["content"])]
            history.touch(history.messages[0])
            agent.thread = None

    def side_request(self, agent):
        roll = self.rng.random()
        if roll > 0.12 or agent.due_warnings:
            return
        side = copy.deepcopy(agent)
        side.threaded = False
        blocks = [block for _, block in side.history.thinking() if block["type"] == "thinking"]
        if roll < 0.05:
            self.send(side, path=COUNT_TOKENS)
        elif roll < 0.08:
            side.history.messages.append(message("user", text("Give this chat a title.")))
            self.send(side, Reply([text("A title")]))
        elif roll < 0.1:
            self.simulator.fail(self.rng.choice([429, 529]))
            self.send(side)
        elif agent.buggy and blocks:
            kind = self.rng.choice(["signature_corrupted", "thinking_modified", "beta_missing"])
            if kind == "beta_missing":
                side.beta, side.behavior = False, "drop_block"
            else:
                blocks[-1]["signature" if kind == "signature_corrupted" else "thinking"] += "x"
            side.due_warnings = {kind}
            self.send(side)

    def generate(self, agent):
        rng, history = self.rng, agent.history
        blocks, fields = content.reply(rng, history), {}
        roll = rng.random()
        if roll < 0.02:
            marker = {
                "type": "fallback",
                "from": {"model": agent.model},
                "to": {"model": rng.choice(MODELS)},
            }
            blocks = [thinking(), text(fresh(rng, "I can't")), tool_use("search"), marker, *blocks]
        elif roll < 0.05 and "compact" not in history.barred:
            fields = {"context_management": {"edits": [THRESHOLD]}}
        elif roll < 0.1:
            fields = {"context_management": {"edits": [CLEARING]}}
        elif roll < 0.13 and not agent.threaded:
            paused = Reply([thinking(), text(fresh(rng, "So far"))], "max_tokens")
            first = self.succeed(agent, paused, resumption={"type": "enabled"})
            self.store(agent, first, message("assistant"))
            token = first["stop_details"]["resumption"]["token"]
            rest = self.succeed(
                agent, Reply(blocks), resumption={"type": "enabled", "token": token}
            )
            return self.store(agent, rest, history.messages.pop())
        self.store(agent, self.succeed(agent, Reply(blocks), **fields), message("assistant"))
        if agent.buggy and roll > 0.97 and history.messages[-1]["content"][0]["type"] in THINKING:
            drop_thinking(history, history.messages[-1:])
            history.touch(history.messages[-1])
            agent.thread, agent.due_warnings = None, {"thinking_stripped"}
        return None

    def succeed(self, agent, reply, **fields):
        """Retry as applications do, until there is a message."""
        response = self.send(agent, reply, **fields)
        if response.status == 404:
            agent.thread = None
            response = self.send(agent, reply, **fields)
        if response.status == 400:
            agent.thread = None
            if self.chance(0.5):
                agent.beta, agent.behavior = True, "drop_block"
            else:
                drop_thinking(agent.history, agent.history.messages)
            response = self.send(agent, reply, **fields)
        assert response.status == 200, response.body
        agent.failed_before = {f.signature for f in response.failures if f.reason == PREFIX}
        agent.due_warnings = set()
        agent.answered_by = family(response.message["model"]), agent.api_key
        for _, block in agent.history.thinking():
            block["_returned"] = True
        return response.message

    def store(self, agent, reply, turn):
        history, blocks = agent.history, reply["content"]
        kinds = [block["type"] for block in blocks]
        if "fallback" in kinds:
            at = kinds.index("fallback")
            blocks = [b for b in blocks[:at] if b["type"] not in (*THINKING, "tool_use")] + blocks[
                at:
            ]
        for block in blocks:
            extra = {"_separator": True} if block.get("text") == "" else {}
            extra |= {"_version": f"1.{agent.deploy}", "_model": reply["model"]}
            turn["content"].append(tagged(copy.deepcopy(block) | extra))
        history.messages.append(turn)
        agent.thread = None if "fallback" in kinds else (reply["id"], len(history.messages))
        if "compaction" in kinds:
            kept = {item["_id"] for item in history.tools + history.system}
            history.planted = [edit for edit in history.planted if edit.anchor in kept]
            history.touch(*history.messages)
            if self.chance(0.5):
                del history.messages[:-1]
                agent.thread = None
