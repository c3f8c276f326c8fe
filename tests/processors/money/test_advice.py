"""Following the printed fix lowers the simulator's bill by what was promised.

PREFIXWATCH_AGENTS sets the seeds, as FIRST-LAST. With `-s`, the share of kept promises is printed.
"""

import os
from types import SimpleNamespace

from tests.support.findings import audited
from tests.support.spenders import FAULTS, Agent, faulty_agent

FIRST, LAST = map(int, os.environ.get("PREFIXWATCH_AGENTS", f"0-{2 * len(FAULTS) - 1}").split("-"))
SEEDS = range(FIRST, LAST + 1)


def audit(agent):
    return audited(SimpleNamespace(captures=agent.run()))


def promised_and_saved(agent):
    before = audit(agent)
    lines = [line for line in before.savings if line["saving_usd"]]
    if not lines:
        return 0, 0, []
    for line in lines:
        agent.follow(line["fix"])
    promised = sum(line["saving_usd"] for line in lines)
    assert promised <= before.totals["avoidable_usd"] + 1e-6
    saved = before.totals["cost_usd"] - audit(agent).totals["cost_usd"]
    return promised, saved, [line["fix"] for line in lines]


def test_following_the_advice_saves_what_it_promises():
    off, rose, silent = [], [], []
    for seed in SEEDS:
        agent, faults = faulty_agent(seed)
        promised, saved, fixes = promised_and_saved(agent)
        case = seed, faults, round(promised, 4), round(saved, 4), fixes
        if not fixes:
            silent.append(case)
        elif abs(saved - promised) > 0.1 * promised:
            off.append(case)
        if saved < 0:
            rose.append(case)
    advised = len(SEEDS) - len(silent)
    print(
        f"\n{advised - len(off)} of {advised} promises held", *off, "No advice:", *silent, sep="\n"
    )
    assert rose == []
    assert len(off) <= 0.05 * advised
    # A planted fault can be harmless, as slow turns are when the longer TTL would cost more.
    assert len(silent) <= 0.1 * len(SEEDS)


def test_a_well_cached_agent_is_promised_nothing_that_it_cannot_save():
    advised = 0
    for seed in SEEDS[: len(SEEDS) // 4]:
        promised, saved, fixes = promised_and_saved(Agent.random(seed))
        assert saved >= 0.9 * promised, (seed, fixes)
        advised += bool(fixes)
    print(f"\n{advised} of {len(SEEDS) // 4} well-cached agents got advice")
    assert advised <= len(SEEDS) // 4 * 0.2
