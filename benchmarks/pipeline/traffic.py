"""Seeded, simulated agent traffic as OTLP requests, made fast enough to fill a database.

Each conversation runs for 100 turns of thinking, a tool call and its result, so a request has 100
messages on average. A broken one trims its last tool result but one on every turn.
"""

import random
import time
from collections.abc import Iterator

from msgspec.structs import replace

from prefixwatch.core.exchange import Exchange
from prefixwatch.core.findings import PREFIX_MISMATCH
from prefixwatch.core.fingerprints import records as fp
from prefixwatch.core.fingerprints.records import Block, Kind, digest63
from prefixwatch.simulator import Simulator
from tests.support.simulated import Chat, tool
from tests.support.spans import exchanges_of, otlp

TURNS = 100
SERVICES = 8


class Conversation:
    def __init__(self, rng: random.Random, template: Exchange, broken: bool) -> None:
        self.rng, self.broken, self.turn = rng, broken, 0
        self.template = replace(template, service=f"agent-{rng.randrange(SERVICES)}")
        self.head = fp.head_content(fp.decode(template.tools), fp.decode(template.system))
        self.id = self.previous = self.cached = 0
        self.packed, self.bound, self.chain = [], [], []
        self.thinking = []

    def advance(self, time_ns: int | None) -> Exchange | None:
        """With no time, the turn is taken unseen."""
        rng, turn = self.rng, self.turn
        if self.broken and turn > 1:
            self._put(2 * turn - 2, [self._block(Kind.TOOL_RESULT, fp.USER | fp.STARTS_MESSAGE)])
        kind = Kind.TOOL_RESULT if turn else Kind.TEXT
        self._put(2 * turn, [self._block(kind, fp.USER | fp.STARTS_MESSAGE)])
        thinking = self._block(Kind.THINKING, fp.ASSISTANT | fp.STARTS_MESSAGE, bits=63)
        call = self._block(Kind.TOOL_USE, fp.ASSISTANT, bits=63)
        self._put(2 * turn + 1, [thinking, call])
        self.id = self.id or call.extra
        written = rng.randrange(300, 1500)
        exchange = (
            self._exchange(time_ns, (thinking.extra, call.extra), written) if time_ns else None
        )
        self.thinking.append(thinking.extra)
        self.turn, self.cached = turn + 1, self.cached + written
        return exchange

    def _exchange(self, time_ns: int, links: tuple[int, int], written: int) -> Exchange:
        rng, template = self.rng, self.template
        dropped = range(1, self.turn) if self.broken else ()
        lost = 800 if dropped else 0
        messages, reply = "".join(self.packed[:-1]), self.packed[-1]
        previous = self.thinking[-1] if self.turn else 0
        return replace(
            template,
            time_ns=time_ns,
            duration_ns=rng.randrange(10**9, 10**10),
            trace_id=rng.randbytes(16).hex(),
            span_id=rng.randbytes(8).hex(),
            key=rng.getrandbits(63),
            request_id=f"req_01{rng.randbytes(11).hex()}",
            transformations=len(dropped),
            transformation_types=("thinking_dropped",) * len(dropped),
            transformation_reasons=(PREFIX_MISMATCH,) * len(dropped),
            transformation_paths=tuple(f"messages.{2 * turn + 1}.content.0" for turn in dropped),
            input_tokens=rng.randrange(1, 10),
            output_tokens=rng.randrange(50, 900),
            cache_read_tokens=max(self.cached - lost, 0),
            cache_write_5m_tokens=written + min(lost, self.cached),
            length=sum(map(len, (template.tools, template.system, messages, reply))),
            messages=messages,
            reply=reply,
            bound_digest=digest63(self.head + b"".join(self.bound[:-1])),
            prefix_digest=previous
            and digest63(self.head + b"".join(self.bound[:-2] + self.chain[:-2])),
            full_digest=digest63(self.head + b"".join(self.bound + self.chain)),
            reply_links=links,
            previous_link=previous,
            last_thinking_link=previous,
            last_kept_link=self.thinking[0] if dropped else previous,
            failing_link=self.thinking[1] if dropped else 0,
            conversation=self.id,
        )

    def _block(self, kind: int, flags: int, bits: int = 32) -> Block:
        rng = self.rng
        return Block(
            kind, flags, rng.randrange(50, 4000), rng.randbytes(5), 0, rng.getrandbits(bits)
        )

    def _put(self, index: int, blocks: list[Block]) -> None:
        self.packed[index : index + 1] = [fp.encode(blocks)]
        self.bound[index : index + 1] = [fp.bound_content(blocks)]
        self.chain[index : index + 1] = [fp.chain_content(blocks)]


class Traffic:
    """`live` conversations take turns, each at a different stage unless they start `together`."""

    def __init__(
        self, seed: int, live: int, broken: float, together: bool = False, rate: int = 10_000
    ) -> None:
        """`rate` is requests a second, by their own times."""
        self._rng, self._template = random.Random(seed), template_exchange()
        self._time_ns, self._step_ns, self._next = time.time_ns(), 10**9 // rate, 0
        self.mismatches = 0
        self._live = [self._start(slot < live * broken) for slot in range(live)]
        self._rng.shuffle(self._live)
        self._unseen_turns = [0 if together else self._rng.randrange(TURNS) for _ in range(live)]

    def earlier(self) -> Iterator[Exchange]:
        """What must be stored first: each conversation's latest turn, and all of a broken one."""
        for conversation, turns in zip(self._live, self._unseen_turns, strict=True):
            for left in reversed(range(turns)):
                seen = conversation.broken or not left
                if exchange := self._advance(conversation, seen):
                    yield exchange

    def batch(self, size: int, **labels: str) -> bytes:
        exchanges = []
        for _ in range(size):
            slot = self._next = (self._next + 1) % len(self._live)
            if self._live[slot].turn == TURNS:
                self._live[slot] = self._start(self._live[slot].broken)
            exchanges.append(self._advance(self._live[slot], seen=True))
        return otlp(
            [replace(exchange, **labels) for exchange in exchanges] if labels else exchanges
        )

    def _advance(self, conversation: Conversation, seen: bool) -> Exchange | None:
        self._time_ns += seen * self._step_ns
        exchange = conversation.advance(self._time_ns if seen else None)
        self.mismatches += bool(exchange and exchange.transformations)
        return exchange

    def _start(self, broken: bool) -> Conversation:
        return Conversation(self._rng, self._template, broken)


def template_exchange() -> Exchange:
    """From the real span builder, so that spans have the attributes that the hook sends."""
    simulator = Simulator(record=True)
    system = "\n".join(f"Rule {number}: be careful." for number in range(40))
    tools = [tool(f"tool_number_{number}") for number in range(20)]
    Chat(simulator, system=system, tools=tools, cache_control={"type": "ephemeral"}).turn()
    return exchanges_of(simulator.captures)[0]
