"""Random agents talk to the simulator, and the analysis must find just what they planted.

PREFIXWATCH_CONVERSATIONS sets how many. Each conversation's number is its seed.
"""

import json
import os
import random
from collections import Counter
from itertools import pairwise

import pytest

from prefixwatch.core.causes import NOT_COMPARABLE, PRODUCER_UNSEEN
from prefixwatch.processors.advice.fixes import CAUSE_FIXES, WARNING_FIXES
from tests.support.agents.agreement import disagreements, exchange_of
from tests.support.agents.traffic import traffic
from tests.support.findings import audit_files, write_captures
from tests.support.server import feed

CONVERSATIONS = int(os.environ.get("PREFIXWATCH_CONVERSATIONS", "300"))
POOL = 100
POOLS = [range(start, min(start + POOL, CONVERSATIONS)) for start in range(0, CONVERSATIONS, POOL)]

# Conversations in which fingerprints allow a second reading, as true as the planted one.
AMBIGUOUS = {
    # The first message and its text-only reply were both rewritten, as a summary would do.
    5857: ("cause", "first_changed", "missing changes", "unplanted causes"),
    # It got its first tool, another `system` and another first message, as a summarizer would.
    6714: ("cause", "unplanted causes"),
    # Turns moved past a new edit, so the edit has two paths and looks like an old one.
    7022: ("cause", "first_changed"),
}

# Capture files name no service, and only they have files and lines.
NOT_SHARED = {"file", "line", "model", "request_id"} | {
    f"producer_{name}" for name in ("file", "line", "key", "service", "version")
}
VIEWS = ("mismatches", "warnings", "cache_misses")


def test_the_agents_make_every_mistake():
    sent = traffic(range(300))
    mismatches = [mismatch for request in sent for mismatch in request.mismatches.values()]
    # Two are faults of the instrumentation, and each conversation has only one agent.
    absent = {PRODUCER_UNSEEN, NOT_COMPARABLE, "agent_switched"}
    assert {m.cause for m in mismatches} >= set(CAUSE_FIXES) - absent
    assert {m.outcome for m in mismatches} == {"dropped", "rejected", "allowed", "unreported"}
    assert set().union(*(request.warnings for request in sent)) == {
        *WARNING_FIXES.keys() - absent,
        "latent_mismatch",
    }


@pytest.mark.parametrize("numbers", POOLS, ids=str)
def test_the_analysis_agrees_with_the_simulator_and_the_planted_edits(numbers):
    found = list(disagreements(traffic(numbers)))
    assert [d for d in found if d.about not in AMBIGUOUS.get(d.conversation, ())] == []


@pytest.mark.usefixtures("no_replay")
@pytest.mark.parametrize("numbers", POOLS, ids=str)
def test_audit_and_the_pipeline_agree_in_any_order(numbers, pipeline, database, tmp_path):
    rng, sent = random.Random(numbers.start), traffic(numbers)

    def delivery():
        copies = sent + rng.sample(sent, len(sent) // 5)
        return rng.sample(copies, len(copies))

    in_order = audited(tmp_path / "ordered.jsonl", sent)
    assert {view for view, *_ in in_order} == set(VIEWS)
    assert audited(tmp_path / "shuffled.jsonl", delivery()) == in_order

    exchanges = [exchange_of(request) for request in delivery()]
    cuts = [0, *sorted(rng.sample(range(1, len(exchanges)), 5)), len(exchanges)]
    feed(pipeline, *(exchanges[start:stop] for start, stop in pairwise(cuts)))
    stored = Counter(
        comparable(view, row["request_id"], json.loads(row["finding"]))
        for view in VIEWS
        for row in database.rows(f"SELECT request_id, finding FROM {view}")
    )
    assert (stored - in_order, in_order - stored) == ({}, {})


def audited(path, sent):
    result = audit_files(write_captures(path, [request.capture for request in sent]))
    return Counter(
        comparable(view, record["request_id"], record)
        for view in VIEWS
        for record in getattr(result, view)
    )


def comparable(view, request_id, finding):
    shared = {name: value for name, value in finding.items() if name not in NOT_SHARED}
    return view, request_id, json.dumps(shared, sort_keys=True)
