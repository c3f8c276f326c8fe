"""Captures with a stated usage, cached conversations, and the user's price file."""

from itertools import count

import pytest

from prefixwatch.processors.prices.price_file import VARIABLE, use_prices
from prefixwatch.simulator import Simulator
from tests.support.simulated import Chat, Clock, tool

CACHE = {"type": "ephemeral"}
HANDBOOK = "".join(f"Rule {number}: check the order before you answer.\n" for number in range(500))
_ids = count()


def usage(input=0, output=0, read=0, write_5m=0, write_1h=0, **others):
    return {
        "input_tokens": input,
        "output_tokens": output,
        "cache_read_input_tokens": read,
        "cache_creation_input_tokens": write_5m + write_1h,
        "cache_creation": {
            "ephemeral_5m_input_tokens": write_5m,
            "ephemeral_1h_input_tokens": write_1h,
        },
        **others,
    }


def billed(model, used, url="", time="2027-01-01T10:00:00Z", **reply):
    """A capture of a first request whose response has this usage."""
    request = {"model": model, "messages": [{"role": "user", "content": f"Hi {next(_ids)}"}]}
    reply = {"model": model, "content": [{"type": "text", "text": "Hello"}], "usage": used} | reply
    return {
        "time": time,
        "request": {"url": url or "https://api.anthropic.com/v1/messages", "body": request},
        "response": {"status": 200, "headers": {"request-id": f"req_{next(_ids)}"}, "body": reply},
    }


class Session(Chat):
    """A cached conversation with a long `system`, whose turns are `pause` seconds apart."""

    def __init__(self, simulator, clock, pause=10, **fields):
        usual = {"system": HANDBOOK, "cache_control": CACHE, "tools": [tool("a"), tool("b")]}
        given = {name: value for name, value in (usual | fields).items() if value is not None}
        super().__init__(simulator, **given)
        self.clock, self.pause = clock, pause

    def send(self, reply=None):
        self.clock.now += self.pause
        return super().send(reply)


class Traffic:
    """A recording simulator with a clock of its own."""

    def __init__(self):
        self.clock = Clock(1_798_797_600.0)  # 2027-01-01 10:00 UTC
        self.simulator = Simulator(record=True, clock=self.clock)
        self.captures = self.simulator.captures

    def session(self, **fields):
        return Session(self.simulator, self.clock, **fields)


@pytest.fixture
def own_prices(tmp_path, monkeypatch):
    """Call it with the text of a price file, to have that in force."""

    def use(text, encoding="utf-8"):
        (tmp_path / "prices.toml").write_text(text, encoding)
        monkeypatch.setenv(VARIABLE, str(tmp_path / "prices.toml"))
        use_prices(None)

    yield use
    use_prices(None)
