"""Random agents with planted cache faults, which can follow a fix from its printed words alone.

An agent's prompts and timing follow from its seed, so two runs differ only by the fixes followed.
"""

import copy
import heapq
import random
import re
from dataclasses import dataclass, field

from prefixwatch.simulator import Reply, Simulator, text, thinking, tool_use
from tests.support.money import Traffic
from tests.support.simulated import tool

MINIMUMS = {
    "claude-fable-5-2": 512,
    "claude-opus-5-5": 512,
    "claude-sonnet-5-6": 512,
    "claude-sonnet-5": 1024,
    "claude-opus-4-7": 2048,
}
WORDS = ["the", "order", "was", "late", "so", "check", "each", "refund", "before", "answering"]
LAST_BLOCK, LAST_REPLY = "last block", "last reply"


def prose(rng, tokens):
    """Lines of uneven length."""
    lines, size = [], 0
    while size < tokens * 4:
        lines.append(" ".join(rng.choices(WORDS, k=rng.randint(4, 24))) + f" {rng.random():.4f}")
        size += len(lines[-1]) + 2
    return "\n".join(lines)


@dataclass
class Agent:
    """With no fault planted, it caches as well as it can."""

    seed: int
    model: str
    system_tokens: int
    tools: int
    conversations: int
    turns: tuple[int, int]
    turn_tokens: tuple[int, int]
    arrival: tuple[float, float] = (10, 120)
    pause: tuple[float, float] = (4, 60)
    burst: int = 1
    document_tokens: int = 0
    """Of a document that opens every conversation."""
    retrieved_tokens: int = 0
    """Of text that only the newest user message has."""
    user_in_system: bool = False
    marks: dict = field(default_factory=lambda: {"system": "5m", LAST_BLOCK: "5m"})
    """The TTL of each breakpoint. `system` is its last block."""
    habits: set = field(default_factory=set)
    padding: int = 0

    @classmethod
    def random(cls, seed):
        rng = random.Random(seed)
        model = rng.choice(list(MINIMUMS))
        return cls(
            seed,
            model,
            system_tokens=MINIMUMS[model] + rng.randint(200, 3000),
            tools=rng.choice([0, 0, 2, 6]),
            conversations=rng.randint(5, 9),
            turns=(rng.randint(2, 3), rng.randint(4, 6)),
            turn_tokens=(100, rng.choice([400, 1500])),
        )

    def run(self):
        """The captures, as the client sees its own calls."""
        rng, traffic = random.Random(self.seed), Traffic()
        system, document = prose(rng, self.system_tokens), prose(rng, self.document_tokens)
        start, events = traffic.clock.now, []
        for number in range(self.conversations):
            first = number % self.burst == 0
            start += rng.uniform(*self.arrival) if first else rng.uniform(0, 0.2)
            turns = self._conversation(traffic, number, system, document)
            delay = 4 * ("waits" in self.habits and not first)
            events.append((start + delay, number, turns))
        heapq.heapify(events)
        while events:
            traffic.clock.now, number, turns = heapq.heappop(events)
            if (pause := next(turns, None)) is not None:
                heapq.heappush(events, (traffic.clock.now + pause, number, turns))
        return traffic.captures

    def _conversation(self, traffic, number, system, document):
        """Sends a turn each time that it is advanced, and yields the pause before the next."""
        rng, history, calls = random.Random(f"{self.seed} {number}"), [], []
        for turn in range(rng.randint(*self.turns)):
            words = prose(rng, rng.randint(*self.turn_tokens))
            said = [{"type": "tool_result", "tool_use_id": c, "content": words} for c in calls]
            opening = [text(document)] * bool(document and not turn)
            history.append({"role": "user", "content": said or [*opening, text(words)]})
            body = self._body(copy.deepcopy(history), system, number, turn)
            if retrieved := prose(rng, self.retrieved_tokens):
                body["messages"][-1]["content"].insert(0, text(retrieved))
            answer = text(prose(rng, rng.randint(20, 150)))
            call = [tool_use("tool_0", query=str(turn))] * (self.tools and rng.random() < 0.7)
            reply = [thinking()] * ("thinks" in self.habits) + [answer, *call]
            traffic.simulator.script(Reply(reply, latency=rng.uniform(0.4, 3)))
            content = self._send(traffic.simulator, self._marked(body))
            history.append({"role": "assistant", "content": content})
            calls = [block["id"] for block in content if block["type"] == "tool_use"]
            yield rng.uniform(*self.pause)

    def _body(self, messages, system, number, turn):
        head, _, rest = system.partition("\n")
        varies = [f"The user is customer {number * 7919}."] * self.user_in_system
        varies += [f"It is minute {number}.{turn}."] * ("clock" in self.habits)
        rest += "\n" + prose(random.Random(0), self.padding) if self.padding else ""
        if "split system" in self.habits:
            blocks = [text(f"{head}\n{rest}"), *map(text, varies)]
        else:
            blocks = [text("\n".join([head, *varies, rest]))]
        tools = [tool(f"tool_{n}", description=f"Runs job {n}. " * 20) for n in range(self.tools)]
        if "shuffles tools" in self.habits:
            tools = tools[turn % len(tools) :] + tools[: turn % len(tools)]
        body = {"model": self.model, "max_tokens": 1024, "system": blocks, "messages": messages}
        if "flips effort" in self.habits and turn:
            body["output_config"] = {"effort": ["low", "high", "max", "xhigh", "medium"][turn - 1]}
        return body | ({"tools": tools} if tools else {})

    def _marked(self, body):
        replies = [m["content"] for m in body["messages"] if m["role"] == "assistant"]
        for where, ttl in self.marks.items():
            if where == LAST_BLOCK:
                target = body
            elif where == LAST_REPLY:
                target = replies[-1][-1] if replies else {}
            elif where in ("system", "tools"):
                target = body[where][-1]
            else:
                target = body
                for step in where.split("."):
                    target = target[int(step) if step.isdigit() else step]
            target["cache_control"] = {"type": "ephemeral", "ttl": ttl}
        return body

    def _send(self, simulator, body):
        forwarded = copy.deepcopy(body)
        for holder in _holders(forwarded):
            if "gateway strips" in self.habits:
                holder.pop("cache_control", None)
            elif "gateway shortens" in self.habits and "cache_control" in holder:
                holder["cache_control"]["ttl"] = "5m"
        response = simulator.post(forwarded, api_key="sk-ant-simulated")
        assert response.status == 200, response.json()
        simulator.captures[-1]["request"]["body"] = body
        return response.message["content"]

    def follow(self, fix):
        """Raises on a sentence that it does not understand."""
        for sentence in re.split(r"(?<=\.) (?=[A-Z])", fix):
            [(action, match)] = [
                (action, match)
                for pattern, action in _SENTENCES.items()
                if (match := re.match(pattern, sentence))
            ]
            action(self, *match.groups())


def _holders(body):
    blocks = [block for message in body["messages"] for block in message["content"]]
    return [body, *body.get("tools", ()), *body["system"], *blocks]


def _in_head(where):
    return where.startswith(("system", "tools"))


def _keep(agent, wanted):
    agent.marks = {where: ttl for where, ttl in agent.marks.items() if wanted(where)}


def _set_ttl(agent, ttl_of):
    agent.marks = {where: ttl_of(where) for where in agent.marks}


def _mark(agent, hour, where):
    agent.marks[where] = "1h" if hour else "5m"


def _split_system(agent, hour):
    agent.habits.add("split system")
    _keep(agent, lambda where: not where.startswith("system"))
    _mark(agent, hour, "system.0")


def _mark_last_reply(agent):
    _keep(agent, lambda where: where != LAST_BLOCK)
    agent.marks[LAST_REPLY] = "5m"


def _hour_on_opening(agent, to_new):
    ending = (LAST_BLOCK, LAST_REPLY)
    _set_ttl(agent, lambda w: "1h" if _in_head(w) or (to_new and w not in ending) else "5m")


def _pad(agent, target):
    system, simulator = prose(random.Random(agent.seed), agent.system_tokens), Simulator()
    while True:
        body = agent._body([{"role": "user", "content": "."}], system, 0, 0)
        counted = simulator.post(body, path="/v1/messages/count_tokens").json()["input_tokens"]
        if (short := int(target.replace(",", "")) - counted) <= 0:
            return
        agent.padding += max(short // 2, 5)


def _drops(habit):
    return lambda agent: agent.habits.discard(habit)


_HOUR = '`"ttl": "1h"`'
_SENTENCES = {
    rf"Put `cache_control`( with {_HOUR})? on (?:the last of )?`([\w.]+)`": _mark,
    "Put a breakpoint on the last block of each request": (
        lambda agent: agent.marks.setdefault(LAST_BLOCK, "5m")
    ),
    "Put a breakpoint on the last block of the last assistant message": _mark_last_reply,
    "Remove `cache_control` from the top level and from `messages`": (
        lambda agent: _keep(agent, _in_head)
    ),
    "Remove `cache_control` from the requests": lambda agent: agent.marks.clear(),
    rf"Split `system` in two blocks: .*`cache_control`( with {_HOUR})?": _split_system,
    r"Add stable text.* until `count_tokens` gives ([\d,]+)": _pad,
    "Padding that stops short": lambda agent: None,
    f"Set {_HOUR} on every breakpoint": lambda agent: _set_ttl(agent, lambda _: "1h"),
    f"Set {_HOUR} on the breakpoints in `tools` and `system`(, up to the new one)?": (
        _hour_on_opening
    ),
    "Remove `ttl` from every breakpoint": lambda agent: _set_ttl(agent, lambda _: "5m"),
    "Send one call first": lambda agent: agent.habits.add("waits"),
    "Have the gateway pass `cache_control`": _drops("gateway strips"),
    f"Have the gateway pass {_HOUR}": _drops("gateway shortens"),
    "Sort `tools`": _drops("shuffles tools"),
    "Freeze `system`": lambda agent: _freeze_system(agent),
    "Append what changes": lambda agent: None,
    "Keep this parameter the same": _drops("flips effort"),
    "Effort can be set per message": lambda agent: None,
}


def _freeze_system(agent):
    """It keeps the time at which the conversation began, which still differs between them."""
    agent.habits.discard("clock")
    agent.user_in_system = True


# Each fault takes the agent and a source of randomness.


def never_cached(agent, rng):
    agent.marks = {}
    agent.turns = rng.choice([agent.turns, (1, 1)])


def only_system_cached(agent, rng):
    agent.marks = {rng.choice(["system", "tools"]) if agent.tools else "system": "5m"}


def only_the_end_cached(agent, rng):
    agent.marks = {LAST_BLOCK: "5m"}


def shared_document(agent, rng):
    agent.document_tokens = rng.randint(1500, 6000)
    agent.turns = rng.choice([agent.turns, (1, 1)])


def cold_bursts(agent, rng):
    agent.burst, agent.arrival = rng.randint(3, 8), (4000, 9000)
    agent.conversations, agent.turns = agent.burst * rng.randint(1, 3), (1, 1)


def scheduled_job(agent, rng):
    period = rng.uniform(330, 3000)
    agent.arrival, agent.turns = (period, period), rng.choice([(1, 1), agent.turns])


def slow_turns(agent, rng):
    agent.pause = (rng.choice([30, 310]), rng.uniform(900, 3000))


def needless_hour(agent, rng):
    agent.marks = dict.fromkeys(agent.marks, "1h")
    agent.conversations += 4


def unique_documents(agent, rng):
    agent.turns, agent.turn_tokens = (1, 1), (2000, 6000)


def user_in_system(agent, rng):
    agent.user_in_system = True


def under_the_minimum(agent, rng):
    agent.system_tokens, agent.tools = int(MINIMUMS[agent.model] * rng.uniform(0.5, 0.9)), 0
    agent.marks, agent.turns, agent.conversations = {"system": "5m"}, (1, 1), rng.randint(12, 30)


def gateway_shortens_ttl(agent, rng):
    agent.marks, agent.pause = dict.fromkeys(agent.marks, "1h"), (310, 2000)
    agent.habits.add("gateway shortens")


def gateway_strips_breakpoints(agent, rng):
    agent.habits.add("gateway strips")


def retrieved_text_uncached(agent, rng):
    agent.retrieved_tokens, agent.tools, agent.turns = rng.randint(500, 2000), 0, (5, 8)
    agent.marks = rng.choice([{}, {"system": "5m"}])


def clock_in_system(agent, rng):
    agent.habits.add("clock")


def shuffled_tools(agent, rng):
    agent.tools = 6
    agent.habits.add("shuffles tools")


def flipped_effort(agent, rng):
    agent.turns = (min(agent.turns[0], 6), min(agent.turns[1], 6))
    agent.habits.add("flips effort")


# Faults of breakpoints, and of the traffic that they serve, also come in pairs.
PLACEMENT = [never_cached, only_system_cached, only_the_end_cached]
TRAFFIC = [shared_document, cold_bursts, scheduled_job, slow_turns, user_in_system]
FAULTS = [
    *PLACEMENT,
    *TRAFFIC,
    *(needless_hour, unique_documents, under_the_minimum, retrieved_text_uncached),
    *(gateway_shortens_ttl, gateway_strips_breakpoints),
    *(clock_in_system, shuffled_tools, flipped_effort),
]


def faulty_agent(seed):
    """The agent and the names of its faults. Consecutive seeds go through all the faults."""
    agent, rng = Agent.random(seed), random.Random(f"faults {seed}")
    faults = [FAULTS[seed % len(FAULTS)]]
    if faults[0] in TRAFFIC and rng.random() < 0.6:
        faults.insert(0, rng.choice(PLACEMENT))
    for fault in faults:
        fault(agent, rng)
    # An edit would break the thinking that follows it, which is another test's subject.
    if not (agent.retrieved_tokens or "clock" in agent.habits) and rng.random() < 0.5:
        agent.habits.add("thinks")
    return agent, [fault.__name__ for fault in faults]
