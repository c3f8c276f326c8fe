"""The page over HTTP: its addresses, and what it says when things go wrong.

tests/browser has what needs a browser, or a whole fleet.
"""

import json
import socket
from datetime import UTC, datetime

import pytest
import urllib3
from aiohttp import web
from markupsafe import Markup

from prefixwatch.core.otlp import TRACES_PATH
from prefixwatch.core.server.access import Access
from prefixwatch.core.server.service import serving
from prefixwatch.dashboards.page import add_page, routes
from prefixwatch.dashboards.strips import Gap, strip_columns
from prefixwatch.processors.analysis.side_by_side import Cell, Row
from prefixwatch.processors.store.database import open_server
from prefixwatch.processors.store.findings import timestamp
from tests.support.history import History
from tests.support.server import get


def text_of(response):
    main = response.data.decode().partition("<main")[2].partition("</main>")[0]
    return Markup(f"<main{main}".replace("<", " <")).striptags()


def visit(site, path):
    response = urllib3.request("GET", site.url + path, timeout=60)
    return response.status, text_of(response)


def test_links_from_the_last_release_still_work(site):
    request = get(f"{site.url}/api/mismatches").json()["mismatches"][0]["request_id"]
    for path in (
        f"/incidents/{site.incident}",
        f"/incidents/{site.incident[:6]}",
        f"/incidents/{request}",
        "/incidents?since=7d&cause=system_rerendered&place=system",
        "/?since=all&version=2",
        "/runbooks/prefix-binding-mismatch",
    ):
        status, text = visit(site, path)
        assert (status, "system_rerendered" in text or "Mismatch" in text) == (200, True), path


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        ("/nowhere", 404, "There is no page at /nowhere"),
        ("/incidents/%3Cb%3E", 404, "Nothing stored matches <b>"),
        ("/problems/p000000000000", 404, "There is no problem p000000000000"),
        ("/problems/p000000000000.md", 404, "There is no problem"),
        ("/conversations/ffffffffffffffff", 404, "No request of the conversation"),
        ("/runbooks/none", 404, "The runbooks are"),
        ("/search?q=" + "x" * 2000, 404, "Nothing stored matches"),
        ("/search?q=%00%ff'\\", 404, "Nothing stored matches"),
        ("/search", 200, "The search takes"),
        ("/?since=soon", 400, "not a time"),
        ("/?since=1d&until=2d", 400, "The range is empty"),
        ("/?page=0", 400, "page should be a number"),
        ("/?page=999", 200, "system_rerendered"),
        ("/?state=closed", 400, "state should be one of"),
        ("/cost?by=colour", 400, "by should be one of"),
        ("/health?sort=1", 400, "sort should be one of"),
        ("/cost?cause=ttl_expired", 200, "no filter named cause"),
        ("/search?tenant=acme", 200, "no filter named tenant"),
        ("/?until=2020-01-01", 200, "No request matches"),
        ("/?tenant=nobody", 200, "No request matches"),
        ("/?cause=tail_kept", 200, "No problem matches in 10 requests"),
        ("/?since=0001-01-01&until=9999-01-01", 200, "system_rerendered"),
        ("/cost?since=0001-01-01&until=9999-01-01", 200, "Spend by"),
        ("/cost?by=conversation", 200, "Total"),
        ("/cost?by=day", 200, "Total"),
    ],
)
def test_an_address_gets_a_proper_answer(site, path, status, words):
    answer = visit(site, path)
    assert answer[0] == status
    assert words in answer[1]


def test_the_api_does_not_answer_with_the_page(site):
    assert "html" not in get(f"{site.url}/api/nothing").headers["Content-Type"]


def test_a_problem_outside_the_range_keeps_its_fix_and_shows_no_figures(site):
    status, text = visit(site, f"/problems/{site.problem}?until=2020-01-01")
    assert (status, "Freeze system" in text) == (200, True)
    assert "no failure in this range" in text
    assert "Failing requests" not in text


@pytest.mark.parametrize(
    ("form", "words"),
    [
        ({"until": "2020-01-01"}, "has passed"),
        ({"until": "soon"}, "not a time"),
        ({"action": "delete"}, "The action should be"),
    ],
)
def test_a_bad_form_is_refused(site, form, words):
    response = urllib3.request("POST", f"{site.url}/problems/{site.problem}", fields=form)
    assert response.status == 400
    assert words in text_of(response)


def test_an_unknown_cause_kind_and_outcome_are_shown_as_they_are(site):
    history = History(site.database, datetime.now(UTC), service="future")
    new = {"cause": "from_a_later_release", "wasted_usd": None, "made_by": "Trimmer"}
    history.findings(0, "mismatch", new | {"reason": "new_reason", "outcome": "deferred"})
    history.findings(0, "cache_miss", new | {"call_site": "bot/main.py:7 in run"})
    try:
        listed = visit(site, "/?service=future&since=all")[1]
        for words in ("new_reason", "1 deferred", "no price", "Trimmer bot/main.py:7 in run"):
            assert words in listed
        for (problem,) in site.database.tuples(
            "SELECT problem FROM problems WHERE service = 'future'"
        ):
            assert "Made by Trimmer" in visit(site, f"/problems/{problem}")[1]
        assert visit(site, "/cost?since=all")[0] == 200
    finally:
        site.database.command("DELETE FROM findings WHERE service = 'future'")


def test_a_mismatch_as_the_last_release_stored_it_is_shown(site):
    [row] = site.database.rows("SELECT finding FROM mismatches LIMIT 1")
    newer = ("call_site", "producer_call_site", "framework", "made_by", "edit_site", "for_now")
    finding = {k: v for k, v in json.loads(row["finding"]).items() if k not in newer}
    finding["incident"] = "0123456789abcdef"
    history = History(site.database, datetime.now(UTC), service="old")
    history.findings(0, "mismatch", finding | {"finding": json.dumps(finding)})
    try:
        status, text = visit(site, "/incidents/0123456789abcdef")
    finally:
        site.database.command("DELETE FROM findings WHERE service = 'old'")
    assert (status, "Freeze system" in text) == (200, True)


def test_requests_that_could_not_be_compared_are_counted_without_a_mismatch(site):
    history = History(site.database, datetime.now(UTC), service="two-keys")
    history.findings(0, "warning", {"kind": "not_comparable"})
    try:
        assert "1 request whose fingerprints could not be compared" in visit(site, "/health")[1]
    finally:
        site.database.command("DELETE FROM findings WHERE service = 'two-keys'")


def test_a_contact_that_refuses_is_on_every_screen(site):
    def report(error):
        now = timestamp(site.database.now())
        row = {"contact": "slack", "time": now, "error": error, "failing_since": now}
        site.database.insert("contact_states", [row])

    report("404 no_service")
    for path in ("/", "/cost", "/health", f"/problems/{site.problem}"):
        assert "Alerts are not reaching slack: 404 no_service" in visit(site, path)[1]
    report("")
    assert "not reaching" not in visit(site, "/")[1]


def test_low_disk_and_damaged_data_are_on_every_screen(site):
    row = {"writer": 7, "disk_low": True, "disk_free_bytes": 5 << 20, "damaged_parts": 2}
    site.database.insert("heartbeats", [row])
    for path in ("/", "/health", f"/incidents/{site.incident}"):
        text = visit(site, path)[1]
        assert "only 5 MiB free" in text
        assert "Damaged data" in text
    assert "--retention-days" in visit(site, "/health")[1]
    site.database.insert("heartbeats", [{"writer": 7, "closed": True}])
    assert "No low disk or damaged data" in visit(site, "/health")[1]


def page_on(database, access=None, takes_spans=True):
    app, listener = web.Application(), socket.create_server(("127.0.0.1", 0))
    if takes_spans:
        app.router.add_resource(TRACES_PATH)
    add_page(app, database, access or Access())
    return serving(app, listener), f"http://127.0.0.1:{listener.getsockname()[1]}"


def test_a_hung_database_and_a_dead_one_get_a_page(monkeypatch):
    hung = socket.create_server(("127.0.0.1", 0))  # It takes connections, and never answers.
    with open_server(f"http://127.0.0.1:{hung.getsockname()[1]}") as database:
        server, url = page_on(database)
        with server:
            with hung, monkeypatch.context() as patch:
                patch.setattr(routes, "PATIENCE_SECONDS", 0.2)
                answers = [get(url)]
            answers.append(get(f"{url}/cost"))
    assert [answer.status for answer in answers] == [504, 503]
    assert all("The database is not answering" in text_of(answer) for answer in answers)


@pytest.mark.parametrize(
    ("public_url", "headers", "endpoint"),
    [
        ("https://watch.example/", {}, "https://watch.example"),
        (None, {"X-Forwarded-Proto": "https", "Host": "a.example"}, "https://a.example"),
        (None, {"Forwarded": "proto=https;host=b.example"}, "https://b.example"),
    ],
)
def test_the_snippet_has_the_address_that_people_use(site, public_url, headers, endpoint):
    server, url = page_on(site.database, Access(public_url=public_url))
    with server:
        text = text_of(get(f"{url}/setup", **headers))
    assert f"PREFIXWATCH_ENDPOINT= {endpoint} " in text
    assert "PREFIXWATCH_TOKEN" not in text


def test_a_processor_does_not_offer_its_own_address_for_spans(site):
    server, url = page_on(site.database, takes_spans=False)
    with server:
        text = text_of(get(f"{url}/setup"))
    assert "the address of prefixwatch collect" in text
    assert url not in text


def test_a_long_conversation_fits_across_the_page():
    cell = Cell("messages.0.content.0", "user text", 1)
    rows = [
        Row(cell, cell, "changed" if at == 900 else "same", at == 900, at > 900 and at % 3 == 0)
        for at in range(5000)
    ]
    columns = strip_columns(rows)
    assert len(columns) <= 14
    assert rows[900] in columns
    assert sum(column.blocks if isinstance(column, Gap) else 1 for column in columns) == 5000
    assert sum(column.lost for column in columns) == sum(row.lost for row in rows)
