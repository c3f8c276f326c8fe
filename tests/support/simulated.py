"""The simulator as fixtures, and a small agent that keeps its history in plain dicts."""

import copy

import anthropic
import pytest

from prefixwatch.simulator import REPORTING_BETA, Simulator

MODEL = "claude-fable-5-2"
API_KEY = "sk-ant-simulated"
DROP_BLOCK = {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}}


def tool(name, **fields):
    schema = {"type": "object", "properties": {"query": {"type": "string"}}, "required": ["query"]}
    return {"name": name, "description": f"Runs {name}.", "input_schema": schema, **fields}


class Clock:
    """Stands still until `now` is changed."""

    def __init__(self, now=1_798_884_000.0):
        self.now = now

    def __call__(self):
        return self.now


class Chat:
    """One conversation, sent in process. Edit `body` between turns to plant a bug."""

    def __init__(self, simulator, *, betas=(REPORTING_BETA,), api_key=API_KEY, **fields):
        self.simulator = simulator
        self.betas = list(betas)
        self.api_key = api_key
        self.headers = {}
        self.body = {
            "model": MODEL,
            "max_tokens": 1024,
            "system": "You are a careful assistant.",
            "thinking": DROP_BLOCK if REPORTING_BETA in betas else {"type": "adaptive"},
            "messages": [],
        } | fields
        self.body = copy.deepcopy(self.body)

    @property
    def messages(self):
        return self.body["messages"]

    def ask(self, content=None):
        """Append a user turn: by default the results of open tool calls, or else a question."""
        last = self.messages[-1]["content"] if self.messages else []
        calls = [b for b in last if isinstance(b, dict) and b["type"] == "tool_use"]
        results = [
            {"type": "tool_result", "tool_use_id": call["id"], "content": f"{call['name']} worked"}
            for call in calls
        ]
        question = [{"type": "text", "text": f"Question {len(self.messages) // 2}"}]
        self.messages.append({"role": "user", "content": content or results or question})

    def post(self, **options):
        """Send the history as it stands, and leave it so."""
        return self.simulator.post(
            self.body, betas=self.betas, api_key=self.api_key, headers=self.headers, **options
        )

    def send(self, reply=None):
        """Send the history, and append the reply if there is one."""
        if reply is not None:
            self.simulator.script(reply)
        response = self.post()
        if response.message:
            content = copy.deepcopy(response.message["content"])
            self.messages.append({"role": "assistant", "content": content})
        return response

    def turn(self, content=None, reply=None):
        self.ask(content)
        return self.send(reply)

    def turns(self, count):
        for _ in range(count):
            self.turn()
        return self


def strip_thinking(chat):
    for message in chat.messages:
        message["content"] = [b for b in message["content"] if b["type"] != "thinking"]


@pytest.fixture
def simulator():
    """Records its traffic in `simulator.captures`."""
    return Simulator(record=True)


@pytest.fixture
def simulator_url(simulator):
    with simulator.serve() as url:
        yield url


@pytest.fixture
def claude(simulator_url):
    """The real SDK, pointed at the simulator."""
    with anthropic.Anthropic(base_url=simulator_url, api_key=API_KEY) as client:
        yield client
