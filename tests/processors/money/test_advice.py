"""Following the printed fix lowers the simulator's bill by what was promised.

PREFIXWATCH_AGENTS sets the seeds, as FIRST-LAST. With `-s`, the share of kept promises is printed.
"""

import os
import random
from types import SimpleNamespace

import pytest

from prefixwatch.simulator import text
from tests.support.findings import audited
from tests.support.money import CACHE, HANDBOOK, Traffic
from tests.support.spenders import FAULTS, Agent, faulty_agent, prose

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


def slide(turns, number):
    return turns[-8:]


def cut_half_at_the_limit(turns, number):
    return turns[-4:] if len(turns) > 8 else turns


def summarize_each_turn(turns, number):
    return [summary(number), *turns[-7:]] if len(turns) > 8 else turns


def summarize_and_keep_none(turns, number):
    return [summary(number)] if len(turns) > 8 else turns


def summary(number):
    said = [{"role": "user", "content": f"Summary {number}. " * 9}]
    return [*said, {"role": "assistant", "content": "Noted."}]


@pytest.mark.parametrize(
    ("edit", "words", "before", "after"),
    [
        ("rolling_truncation", "cut half of it at once", slide, cut_half_at_the_limit),
        (
            "tail_kept",
            "fewer turns after the summary, or none",
            summarize_each_turn,
            summarize_and_keep_none,
        ),
    ],
)
def test_the_fix_for_a_shortened_history_saves_most_of_its_misses(edit, words, before, after):
    def chat(shorten):
        traffic, rng, turns = Traffic(), random.Random(1), []
        system = [text(HANDBOOK) | {"cache_control": CACHE}]
        session = traffic.session(system=system, tools=None, betas=())
        for number in range(30):
            turns = shorten(turns, number)
            session.body["messages"] = [message for turn in turns for message in turn]
            session.turn(prose(rng, 500), [text(prose(rng, 100))])
            turns.append(session.messages[-2:])
        return audited(traffic.simulator)

    faulty = chat(before)
    [line] = faulty.savings
    assert line["detail"].startswith(edit)
    assert words in line["fix"]
    saved = faulty.totals["cost_usd"] - chat(after).totals["cost_usd"]
    assert saved == pytest.approx(line["saving_usd"], rel=0.2)
