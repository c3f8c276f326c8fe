"""`problems`, `explain`, `verify`, `resolve` and `snooze`, and the API behind them."""

import json

import pytest
import urllib3
from markupsafe import Markup
from msgspec.structs import replace

from prefixwatch.serving.server import run_server
from prefixwatch.sources.storage import Storage
from tests.support.cli import cli
from tests.support.deploys import Service, edit_message, edit_system
from tests.support.server import get


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with run_server(Storage(tmp_path_factory.mktemp("data"))) as running:
        yield running


@pytest.fixture
def service(server):
    return Service(server.pipeline, server.database)


@pytest.fixture
def ask(server):
    return lambda *arguments, **options: cli(*arguments, "--server", server.url, **options)


def test_from_the_list_to_a_verified_fix(ask, server, service):
    refusing = {"thinking": {"type": "adaptive"}}
    service.converse("5.0", bug=edit_system)
    service.converse("5.1", 2, bug=edit_system)
    service.converse("5.1", bug=edit_system, chat=refusing, tenant="acme", conversation_id="c/1")
    problem = service.problem().id
    listing = ask("problems", "--service", service.name, "--since", "1h")
    assert "5.1 (3), 5.0 (1)" in listing
    assert listing.startswith("1 problem since 20")
    assert f"service {service.name}" in listing
    explained = " ".join(ask("explain", f"{server.url}/problems/{problem}").split())
    for words in ("tenants acme (1)", "stuck on 400s c/1", "recover=True", "5.1 9 2 dropped"):
        assert words in explained
    assert f"prefixwatch verify {problem}" in ask("explain", problem[:8], "--markdown")
    assert "it broke at turn 3" in ask("explain", "c/1")
    assert "problems --tenant acme" in ask("explain", "acme", code=2)
    assert ask("mismatches", "--tenant", "acme").count("system_rerendered") == 1

    assert ask("verify", problem, "--version", "5.1", code=1).startswith("Failing")
    assert "no request from this" in ask("verify", problem, "--version", "5.2", code=3)
    service.converse("5.2", 20)
    service.send()
    assert ask("verify", problem, "--version", "5.2", "--wait", "1m").startswith("Clean")
    assert "is regressed" in ask("resolve", problem, "--in", "5.1", code=1)
    assert "v5.2 is not among the deploys" in ask("resolve", problem, "--in", "v5.2")
    assert "is resolved in 5.2" in ask("resolve", problem, "--in", "5.2")
    assert "is open" in ask("resolve", problem, "--undo")
    assert f"problem={problem}" in ask("snooze", problem, "--until", "2h")
    [listed] = json.loads(ask("problems", "--state", "snoozed", "--json"))["problems"]
    assert listed["id"] == problem
    assert ask("snooze", problem, "--end") == "Nothing is snoozed.\n"


def test_a_second_edit_is_explained_as_itself(ask, service):
    chat = service.converse("1", bug=edit_system)
    service.turns(chat, "1")
    edit_message(chat)
    service.turns(chat, "1")
    second = service.problem(cause="message_edited")
    explained = ask("explain", second.example.request_id)
    assert "message_edited" in explained.split("cause  ")[1].splitlines()[0]
    assert service.problem(cause="system_rerendered").id in explained.split("other edits")[1]


def test_a_400_that_is_no_mismatch_is_explained_by_its_request_id(ask, service):
    chat = service.turns(service.chat(), "1", 2)
    chat.messages[1]["content"][0]["signature"] = "cut"
    service.turns(chat, "1")
    problem = service.problem(kind="signature_corrupted")
    assert ask("explain", problem.example.request_id).startswith(f"Problem {problem.id}")


def test_a_call_with_no_request_id_is_told_from_others_by_its_trace(ask, service):
    chat = service.turns(service.chat(), "1", 2)
    chat.messages[1]["content"][0]["signature"] = "cut"
    service.turns(chat, "1")
    healthy, _, failing = service.unsent = [
        replace(each, request_id="", trace_id=f"{each.key:032x}"[::-1]) for each in service.unsent
    ]
    problem = service.problem(kind="signature_corrupted")
    assert ask("explain", failing.trace_id).startswith(f"Problem {problem.id}")
    assert "that request had no mismatch" in ask("explain", healthy.trace_id, code=2)


def test_a_conversations_id_wins_over_the_start_of_another_id(ask, service):
    service.converse("1", bug=edit_system)
    problem = service.problem()
    for start in (problem.id[:6], problem.example.incident[:6]):
        assert "system_rerendered" in ask("explain", start)
        service.converse("1", conversation_id=start)
        service.send()
        assert json.loads(ask("explain", start, "--json"))["id"] == start


def test_a_mistyped_filter_shows_what_there_is(ask, service):
    service.converse("1", bug=edit_system)
    service.send()
    for typo in (("--kind", "prefix_mismatch"), ("--cause", "system_rerenderd")):
        answer = ask("problems", "--service", service.name, *typo)
        assert "1 other problem, of kind and cause: prefix_binding_mismatch system_rer" in answer
    assert "production" in ask("problems", "--environment", "prod")


def test_the_page_ends_a_snooze_as_the_command_does_or_says_why_not(ask, server, service):
    service.converse("1", bug=edit_system)
    url, mine = f"{server.url}/problems/{service.problem().id}", f"service={service.name}"
    group = ("reason=prefix_binding_mismatch", "cause=system_rerendered", "place=system")
    for labels, status, state in ((group, 200, "open"), ((), 400, "snoozed")):
        ask("snooze", mine, *labels, "--until", "1d")
        answer = urllib3.request("POST", url, fields={"action": "wake"})
        assert (answer.status, service.problem().state) == (status, state)
    assert "still snoozed" in answer.data.decode()
    ask("snooze", mine, "--end")


def test_what_could_be_saved_with_no_price_does_not_read_as_nothing(server, service):
    service.turns(service.chat(system="Never cached. " * 2000), "1", 3)
    service.unsent = [replace(each, model="my-deployment") for each in service.unsent]
    service.send()
    page = Markup(get(f"{server.url}/cost?service={service.name}").data.decode()).striptags()
    assert ("no price" in page, "$0.00" in page) == (True, False)


def test_waste_with_no_price_does_not_read_as_nothing(ask, server):
    row = {"type": "cache_miss", "service": "unpriced", "cause": "ttl_expired", "wasted_usd": None}
    server.database.insert("findings", [row | {"time": "2027-01-01 00:00:00"}])
    assert "no price" in ask("problems", "--service", "unpriced")
    assert "No problems. No requests" in ask("problems", "--service", "a typo")


@pytest.mark.parametrize(
    "path",
    [
        *("problems?tenannt=x", "problems?service=a&service=b", "problems/p0?limit=1"),
        *("mismatches?until=soon", "mismatches?after=x", "warnings?by=day", "snoozes?service=a"),
        *("incidents/x?since=1h", "status?x=1", "services?by=day", "search", "verify?version=1"),
    ],
)
def test_no_parameter_is_ignored(server, path):
    answer = get(f"{server.url}/api/{path}")
    assert (answer.status, bool(answer.json()["error"])) == (400, True)


def test_parameters_in_a_body_are_refused(server):
    answer = urllib3.request("PUT", f"{server.url}/api/problems/p0/resolve", json={"version": "2"})
    assert "not in a body" in answer.json()["error"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("verify p0", "Give --version"),
        ("verify p0 --version 1 --wait soon", "length of time"),
        ("verify --service x --version 1 --version 2", "takes one value"),
        ("resolve p000000000000", "No problem"),
        ("snooze alertname=CriticalProblem --until 1d", "alertname should be one of"),
        ("problems --sort size", "Cannot sort"),
    ],
)
def test_a_mistake_is_named(ask, arguments, message):
    assert message in ask(*arguments.split(), code=2)
