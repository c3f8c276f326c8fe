"""Sends an agent's requests, and notes with each what should be found in it."""

from dataclasses import dataclass, field

from prefixwatch.simulator import REPORTING_BETA
from prefixwatch.simulator.models import CHECKED, family
from tests.support.agents.expectation import Sent, content_edits, expected_mismatches
from tests.support.agents.harmless import reserialize
from tests.support.agents.history import History, untagged

COUNT_TOKENS = "/v1/messages/count_tokens"


@dataclass
class Agent:
    number: int
    history: History
    model: str
    api_key: str
    # The reporting beta, and `prefix_mismatch_behavior`.
    beta: bool
    behavior: str | None
    buggy: bool
    threaded: bool
    stream: bool
    end_user: str = ""
    deploy: int = 1
    # The reply that a thread can go on from, and how many messages the server then holds.
    thread: tuple | None = None
    # The model and the API key of the last reply.
    answered_by: tuple | None = None
    failed_before: set = field(default_factory=set)
    due_warnings: set = field(default_factory=set)


class Client:
    def __init__(self, rng, simulator):
        self.rng = rng
        self.simulator = simulator
        self.sent = []

    def chance(self, probability):
        return self.rng.random() < probability

    def send(self, agent, reply=None, path="/v1/messages", **fields):
        history, simulator = agent.history, self.simulator
        body = {
            "model": agent.model,
            "thinking": {"type": "adaptive"},
            "cache_control": {"type": "ephemeral"},
            **untagged(
                {"tools": history.tools, "system": history.system, "messages": history.messages}
            ),
            **fields,
        }
        if path != COUNT_TOKENS:
            body |= {"max_tokens": 1024, "stream": agent.stream}
        if agent.behavior:
            body["thinking"]["block_binding"] = {"prefix_mismatch_behavior": agent.behavior}
        if self.chance(0.25):
            reserialize(self.rng, body)
        if agent.threaded and agent.thread:
            body["thread"] = {"type": "continue", "previous_message_id": agent.thread[0]}
            del body["tools"], body["system"], body["messages"][: agent.thread[1]]
        elif agent.threaded:
            body["thread"] = {"type": "create"}

        simulator.clock.now += self.rng.choices([2, 400, 7 * 86_400], [96, 3, 1])[0]
        simulator.responder = lambda _: reply
        response = simulator.post(
            body,
            betas=[REPORTING_BETA] * agent.beta,
            api_key=agent.api_key,
            headers={"anthropic-user-profile-id": agent.end_user} if agent.end_user else {},
            path=path,
        )
        mismatches = expected_mismatches(history, body, response, agent.failed_before)
        warnings, tolerated = self.warnings(agent, response)
        replica = f"agent-{self.rng.randrange(3)}"
        capture = simulator.captures.pop()
        self.sent.append(
            Sent(
                agent.number, replica, f"1.{agent.deploy}", capture, mismatches, warnings, tolerated
            )
        )
        return response

    def warnings(self, agent, response):
        """An edit is latent where either model runs no check. A new one must be warned of."""
        history = agent.history
        model = family(response.message["model"] if response.message else agent.model)
        latent = [
            block
            for _, block in history.thinking()
            if not {model, family(block["_model"])} <= CHECKED and history.edits_before(block)
        ]
        tolerated = {"latent_mismatch"} if latent else set()
        # Stripping the thinking on a move to another model or account is no fault.
        moved = response.message and agent.answered_by != (model, agent.api_key)
        if "thinking_stripped" in agent.due_warnings and (
            moved or not (response.message and linkable(agent))
        ):
            return set(), tolerated | agent.due_warnings
        new = [b for b in latent if "_returned" not in b and content_edits(history.edits_before(b))]
        due = new and response.message and not response.failures and model not in CHECKED
        return agent.due_warnings | (tolerated if due else set()), tolerated


def linkable(agent):
    """Whether the last reply can be told from all others without its thinking.

    A thread's replies can't be by their text, since their requests hold only part of the history.
    """
    reply = next(turn for turn in reversed(agent.history.messages) if turn["role"] == "assistant")
    last = reply["content"][-1]
    return last["type"] == "tool_use" or not (agent.threaded or last["text"] == "OK")
