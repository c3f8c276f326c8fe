"""Seeded, simulated traffic from many random agents."""

import random

from prefixwatch.simulator import Account, Simulator
from tests.support.agents.agent import MODELS, Driver
from tests.support.agents.client import Agent
from tests.support.agents.content import new_history
from tests.support.simulated import Clock

ACCOUNTS = {
    "sk-ant-enforced": Account("organization-1"),
    "sk-ant-unenforced": Account("organization-2", enforced=False),
    "sk-ant-other-workspace": Account("organization-2", "wrkspc_2", enforced=False),
}
# Whether the reporting beta is sent, and `prefix_mismatch_behavior`.
SETTINGS = [(True, "drop_block"), (True, "error"), (True, None), (False, None), (False, None)]


def conversation(number):
    """Every exchange of one conversation and its forks, as `Sent`. The number is the seed."""
    rng = random.Random(number)
    clock = Clock()
    clock.now += number
    simulator = Simulator(seed=f"simulator {number}", clock=clock, record=True)
    simulator.accounts = ACCOUNTS
    beta, behavior = rng.choice(SETTINGS)
    agent = Agent(
        number=number,
        history=new_history(rng),
        model=rng.choices(MODELS, [3, 4, 3, 2, 1])[0],
        api_key=rng.choice(list(ACCOUNTS)),
        beta=beta,
        behavior=behavior,
        buggy=rng.random() < 0.8,
        threaded=rng.random() < 0.1,
        stream=rng.random() < 0.2,
    )
    driver = Driver(rng, simulator)
    driver.converse(agent, rng.randint(3, 12))
    return driver.sent


def traffic(numbers):
    return [sent for number in numbers for sent in conversation(number)]
