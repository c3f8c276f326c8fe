"""One call seen on both sides of a gateway, in `audit` and in the pipeline."""

import copy
import json
import random
from datetime import datetime, timedelta

import msgspec
import pytest

from prefixwatch.core.findings import Mismatch
from prefixwatch.processors.prices.totals import totals_of
from prefixwatch.simulator import Simulator
from tests.support.findings import audit_files, write_captures
from tests.support.server import feed
from tests.support.simulated import MODEL, Chat, Clock
from tests.support.spans import exchanges_of


class Gateway:
    """Does what LiteLLM was seen to do, and keeps the captures of both sides.

    It adds `banner` to `system`, shows callers an alias for the model, and drops the request id.
    """

    def __init__(self, retries=False):
        self.simulator = Simulator(record=True, clock=Clock())
        self.banner, self.model, self.retries, self.front = "Be safe.", MODEL, retries, []

    @property
    def behind(self):
        return self.simulator.captures

    def post(self, body, betas, api_key, headers):
        self.simulator.clock.now += 10
        sent = copy.deepcopy(body) | {"system": body["system"] + self.banner, "model": self.model}
        options = {"betas": betas, "headers": {"user-agent": "litellm/1"}}
        response = self.simulator.post(sent, **options)
        if response.status == 400 and self.retries:
            for message in sent["messages"]:
                message["content"] = [b for b in message["content"] if b["type"] != "thinking"]
            response = self.simulator.post(sent, **options)
        answer = self.behind[-1]["response"]["body"] | {"model": body["model"]}
        if response.status != 200:
            answer = {"type": "error", "error": {"message": f"litellm: {json.dumps(answer)}"}}
        began = datetime.fromisoformat(self.behind[-1]["time"]) - timedelta(milliseconds=5)
        fields = {"status": response.status, "headers": {"x-litellm-call-id": "1"}, "body": answer}
        request = {"body": copy.deepcopy(body)}
        self.front.append({"time": began.isoformat(), "request": request, "response": fields})
        return response


def broken(side, outcome):
    gateway = Gateway(retries=outcome == "retried")
    chat = Chat(gateway, model="smart", **({} if outcome == "dropped" else {"betas": ()})).turns(2)
    if side == "caller":
        chat.body["system"] += " It is noon."
    else:
        gateway.banner += " It is noon."
    chat.turn()
    return gateway


def audit(folder, *sides):
    return audit_files(*(write_captures(folder / f"{n}.jsonl", x) for n, x in enumerate(sides)))


@pytest.mark.parametrize("outcome", ["dropped", "rejected", "retried"])
@pytest.mark.parametrize("side", ["caller", "gateway"])
def test_audit_names_the_side_and_counts_once(side, outcome, tmp_path):
    gateway = broken(side, outcome)
    alone = audit(tmp_path, gateway.behind)
    assert [m["edited_by"] for m in alone.mismatches] == [""]
    for sides in ((gateway.front, gateway.behind), (gateway.behind, gateway.front)):
        found = audit(tmp_path, *sides)
        [mismatch] = found.mismatches
        assert (mismatch["cause"], mismatch["edited_by"]) == ("system_rerendered", side)
        assert ("The gateway made this change" in mismatch["fix"]) == (side == "gateway")
        assert (found.totals, found.warnings) == (alone.totals, [])


@pytest.mark.parametrize("side", ["caller", "gateway"])
def test_with_no_mark_the_later_sighting_is_behind_the_gateway(side, tmp_path):
    gateway = broken(side, "dropped")
    for front, behind in zip(gateway.front, gateway.behind, strict=True):
        front["response"]["headers"] = behind["response"]["headers"]
        del behind["request"]["headers"]["user-agent"]
    found = audit(tmp_path, gateway.behind, gateway.front)
    assert ([m["edited_by"] for m in found.mismatches], found.totals["requests"]) == ([side], 3)


def test_a_gateway_that_always_makes_the_same_change_gives_no_finding(tmp_path):
    gateway = Gateway()
    Chat(gateway).turns(4)
    found = audit(tmp_path, gateway.front, gateway.behind)
    assert found.mismatches == found.warnings == found.cache_misses == []
    assert found.totals["requests"] == 4


def test_nobody_is_blamed_if_the_callers_earlier_turn_was_not_seen(tmp_path):
    gateway = broken("caller", "dropped")
    found = audit(tmp_path, gateway.front[-1:], gateway.behind)
    assert [(m["cause"], m["edited_by"]) for m in found.mismatches] == [("system_rerendered", "")]


def test_a_model_that_the_gateway_switched(tmp_path):
    gateway = Gateway()
    chat = Chat(gateway, model="smart").turns(1)
    gateway.model = "claude-opus-5-5"
    chat.turn()
    [mismatch] = audit(tmp_path, gateway.front, gateway.behind).mismatches
    assert (mismatch["cause"], mismatch["edited_by"]) == ("model_switched", "gateway")


@pytest.mark.parametrize("seed", [1, 2])
def test_the_pipeline_agrees_in_any_order_and_with_two_keys(seed, database, pipeline):
    cases = [(s, o) for s in ("caller", "gateway") for o in ("dropped", "rejected", "retried")]
    spans, behind = [], []
    for side, outcome in cases:
        gateway = broken(side, outcome)
        spans += exchanges_of(gateway.front, "key 1", f"{side} {outcome}", "7", tenant="acme")
        behind += exchanges_of(gateway.behind, "key 2", "litellm")
    spans += behind
    random.Random(seed).shuffle(spans)
    feed(pipeline, *(spans[start::5] for start in range(5)), spans)

    rows = database.tuples("SELECT service, version, tenant, finding FROM mismatches")
    assert len(rows) == len(cases)
    for service, version, tenant, finding in rows:
        mismatch = msgspec.json.decode(finding, type=Mismatch)
        assert (mismatch.edited_by, version, tenant) == (service.split()[0], "7", "acme")
        assert (mismatch.cause, mismatch.producer_service) == ("system_rerendered", service)
    usage = "SELECT service, model, sum(requests) FROM usage_rollup GROUP BY ALL"
    # Only the gateway saw the two attempts that it retried.
    expected = {(" ".join(case), MODEL, 3) for case in cases} | {("litellm", MODEL, 2)}
    assert set(database.tuples(usage)) == expected
    [(cost,)] = database.tuples("SELECT sum(cost_usd) FROM usage_rollup")
    assert cost == pytest.approx(totals_of(behind, []).cost_usd)
