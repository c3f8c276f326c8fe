"""A week of a simulated fleet: 40 services, each with eight problems, and a few special ones."""

import itertools
import random
import time

from msgspec.structs import replace

from prefixwatch.collector.wire.routes import FOUNDRY
from prefixwatch.processors.pipeline.replays import Replays
from prefixwatch.simulator import Simulator
from tests.support.server import feed
from tests.support.simulated import Chat, Clock, tool
from tests.support.spans import exchanges_of

LONG_NAME = "customer-experience-platform-refunds-and-chargebacks-orchestration-agent-eu-west1"
AWKWARD = """o'b\\"r, <img src=x onerror=alert(1)> ${model} /?#%"""
_TEAMS = ["billing", "claims", "docs", "fraud", "legal", "orders", "sales", "support"]
_ROLES = ["agent", "copilot", "reviewer", "triage", "worker"]
SERVICES = [LONG_NAME, *(f"{team}-{role}" for team in _TEAMS for role in _ROLES)][:40]
TENANTS = ["acme", "globex", "initech", "umbrella", "hooli"]

HOUR = 3600
REJECTING = {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "error"}}
_HANDBOOK = "".join(f"Rule {number}: check the order before you answer.\n" for number in range(400))


def _edit_system(chat):
    chat.body["system"] += "Today is Friday."


def _edit_message(chat):
    chat.messages[2]["content"][0]["text"] += " Please."


def _edit_opening(chat):
    chat.messages[0]["content"] += " Thanks."


def _edit_twice(chat):
    _edit_message(chat)
    chat.turn()
    chat.simulator.clock.now += 8
    _edit_system(chat)


def _add_tool(chat):
    chat.body["tools"].append(tool("escalate"))


def _edit_tool(chat):
    chat.body["tools"][0]["description"] += " Slowly."


def _strip_thinking(chat):
    for message in chat.messages[1::2]:
        message["content"] = [block for block in message["content"] if block["type"] != "thinking"]


def _reorder_tools(chat):
    chat.body["tools"].reverse()


def _pause(chat):
    chat.simulator.clock.now += 400


BUGS = [
    _edit_system,
    _edit_message,
    _edit_opening,
    _add_tool,
    _edit_tool,
    _strip_thinking,
    _reorder_tools,
    _pause,
]


class Fleet:
    def __init__(self):
        self.now, self.exchanges = time.time(), []
        self._rng, self._numbers = random.Random(16), itertools.count(1001)

    def converse(self, service, version, ago, bug=None, after=1, body=(), **labels):
        """Three good turns, the bug, and `after` turns more. `ago` is in seconds."""
        simulator, number = Simulator(record=True, clock=Clock(self.now - ago)), next(self._numbers)
        usual = {
            "system": _HANDBOOK,
            "tools": [tool("lookup"), tool("refund")],
            "tool_choice": {"type": "none"},
            "cache_control": {"type": "ephemeral"},
        }
        chat = Chat(simulator, **usual | dict(body))
        for turn in range(3 + after):
            if bug and turn == 3:
                bug(chat)
            simulator.clock.now += 8
            chat.turn(None if turn else f"Where is order {number}?")
        package = service.split("-")[0] if service != AWKWARD else "awkward"
        labels = {
            "environment": "production",
            "tenant": self._rng.choice(TENANTS),
            "conversation_id": f"ticket-{number}",
            "call_site": f"{package}/agent.py:39 in Agent.turn",
        } | labels
        made = exchanges_of(simulator.captures, service=service, version=version, **labels)
        self.exchanges += made
        return made

    def eight_problems_each(self):
        for at, service in enumerate(SERVICES):
            environment = "staging" if at % 8 == 7 else "production"
            for bug in BUGS:
                ago, after = self._rng.uniform(0.5, 20) * HOUR, self._rng.randint(1, 2)
                self.converse(service, f"2.{at}", ago, bug, after, environment=environment)
            self.converse(service, f"2.{at}", 120, environment=environment)

    def bad_deploy(self):
        """`checkout` fails 12 times on 5.1, all with a 400, and last of all 3 times on 5.0."""
        labels = {"framework": "langchain 1.7.1"}
        self.converse("checkout", "5.0", 30 * HOUR, **labels)
        for hours in (9, 6, 5.5, 3):
            rejecting = {"thinking": REJECTING}
            self.stuck = self.converse(
                "checkout", "5.1", hours * HOUR, _edit_message, 3, rejecting, **labels
            )
        self.converse("checkout", "5.0", 2 * HOUR, _edit_message, 3, **labels)
        self.healthy = self.converse("checkout", "5.2", 600, **labels)

    def oddities(self):
        self.converse("nightly-export", "1.0", 72 * HOUR)
        self.converse("last-month", "1.0", self.now - _middle_of_last_month(self.now), _edit_system)
        self.converse("new-model", "1.0", 900, _edit_system, body={"model": "claude-fable-9"})
        self.converse(AWKWARD, AWKWARD, 900, _edit_system, tenant=AWKWARD, conversation_id=AWKWARD)
        self.converse("uncached", "1.0", 900, after=9, body={"cache_control": None})
        self.converse("two-edits", "1.0", 900, _edit_twice)
        self.converse("old-model", "1.0", 900, _edit_system, body={"model": "claude-opus-5"})
        self.converse("old-model", "1.0", 800, body={"model": "claude-opus-5"})
        for service, provider in (("on-foundry", FOUNDRY), ("no-beta", "anthropic")):
            self._alter(self.converse(service, "1.0", 300), provider=provider, betas=())
        refused = self.converse("expired-key", "1.0", 300)
        self._alter(refused, status=401, error_type="authentication_error")

    def _alter(self, latest, **fields):
        self.exchanges[-len(latest) :] = [replace(exchange, **fields) for exchange in latest]


def _middle_of_last_month(now):
    """At least 15 days ago."""
    return now - (time.gmtime(now).tm_mday + 14) * 24 * HOUR


def troubled_fleet(pipeline):
    fleet = Fleet()
    fleet.eight_problems_each()
    fleet.bad_deploy()
    fleet.oddities()
    feed(pipeline, fleet.exchanges)
    Replays(pipeline.database).catch_up(seconds=60)
    return fleet
