"""Finding a request, and reading its conversation turn by turn."""

from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from prefixwatch.processors.pipeline.processor import Pipeline
from prefixwatch.processors.queries import conversations
from prefixwatch.processors.queries.conversations import describe_conversation
from prefixwatch.processors.queries.search import search
from prefixwatch.simulator import Simulator
from prefixwatch.sources.storage import Storage
from tests.support.findings import audited
from tests.support.incidents import healthy
from tests.support.money import CACHE, HANDBOOK
from tests.support.server import feed
from tests.support.simulated import Chat
from tests.support.spans import exchanges_of

TRACE = "ab" * 16


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """`named` is healthy, and seen twice. `edited` has no id, and changes its opening in turn 3."""
    simulator = Simulator(record=True)
    chat = Chat(simulator, system=HANDBOOK, cache_control=CACHE)
    chat.turn("An opening of its own")
    chat.turn()
    chat.messages[0]["content"] += " Thanks."
    chat.turns(2)
    edited, totals = exchanges_of(simulator.captures), audited(simulator).totals
    named = [
        replace(exchange, conversation_id="ticket/7", tenant="acme", trace_id=TRACE)
        for exchange in healthy(simulator)
    ]
    simulator.captures.clear()
    for _ in range(2):
        chat = Chat(simulator)
        chat.turn("Hello")
        chat.turn()
    alike = exchanges_of(simulator.captures)
    behind = [
        replace(x, behind_gateway=True, service="gateway", conversation_id="", span_id=f"{at:016}")
        for at, x in enumerate(named, 1)
    ]
    with Storage(tmp_path_factory.mktemp("data")).open_for_processing() as database:
        with Pipeline(database) as pipeline:
            feed(pipeline, edited + named + behind + alike, edited)
        yield SimpleNamespace(
            database=database, edited=edited, named=named, alike=alike, totals=totals
        )


def found(stored, text):
    return [(hit.kind, hit.id) for hit in search(stored.database, text)]


def test_a_trace_gives_each_of_its_requests_once(stored):
    requests = [("request", exchange.request_id) for exchange in stored.named]
    assert found(stored, TRACE.upper()) == requests
    assert found(stored, f"00-{TRACE}-{'1' * 16}-01") == requests


def test_other_names(stored):
    assert found(stored, "ticket/7") == [("conversation", "ticket/7")]
    assert [hit.dimension for hit in search(stored.database, "acme")] == ["tenant"]
    assert found(stored, "acm") == found(stored, " ") == found(stored, "0" * 32) == []


def test_a_named_conversation_has_each_request_once_under_the_callers_labels(stored):
    [hit] = search(stored.database, stored.named[1].request_id)
    conversation = describe_conversation(stored.database, hit.conversation)
    assert (conversation.id, conversation.broke_at) == ("ticket/7", None)
    assert [(turn.request_id, turn.labels["service"]) for turn in conversation.turns] == [
        (exchange.request_id, "agent") for exchange in stored.named
    ]


@pytest.mark.parametrize("turn", [0, 3])
def test_a_conversation_whose_opening_was_edited_is_whole_from_either_end(stored, turn):
    assert stored.edited[0].conversation != stored.edited[3].conversation
    [hit] = search(stored.database, stored.edited[turn].request_id)
    assert bool(hit.incident) == (turn == 3)
    assert found(stored, hit.conversation) == [("conversation", hit.conversation)]
    conversation = describe_conversation(stored.database, hit.conversation)
    assert [turn.request_id for turn in conversation.turns] == [x.request_id for x in stored.edited]
    assert (conversation.broke_at, conversation.openings) == (3, 1)
    assert conversation.turns[0].produced_failing_block
    assert conversation.turns[2].findings[0].cause == "first_message_rewritten"
    assert conversation.cost_usd == pytest.approx(stored.totals["cost_usd"])
    assert conversation.wasted_usd == pytest.approx(stored.totals["wasted_usd"])


def test_conversations_that_open_alike_are_known_to_be_several(stored):
    name = f"{stored.alike[0].conversation:x}"
    assert stored.alike[0].conversation == stored.alike[2].conversation
    assert describe_conversation(stored.database, name).openings == 2


def test_a_very_long_conversation_keeps_its_latest_turns_and_counts_all(stored, monkeypatch):
    monkeypatch.setattr(conversations, "MAX_TURNS", 2)
    conversation = describe_conversation(stored.database, "ticket/7")
    assert (conversation.requests, [turn.number for turn in conversation.turns]) == (3, [2, 3])
