import re
import time
from contextlib import contextmanager

import pytest
from aiohttp import web
from msgspec.structs import replace

from prefixwatch.core.server.listen import Address, listen, local_url
from prefixwatch.core.server.service import serving
from prefixwatch.doctor.grafana import check_grafana
from prefixwatch.serving.server import run_server
from tests.support.doctor import doctor
from tests.support.incidents import healthy
from tests.support.kafka.broker import free_port
from tests.support.server import eventually, get, post
from tests.support.spans import otlp


def test_a_working_server_passes_and_the_test_span_counts_nowhere(server, webhook):
    eventually(lambda: get(f"{server.url}/api/status").json()["contact_states"])
    env = {"PREFIXWATCH_KEY": "k", "OTEL_RESOURCE_ATTRIBUTES": "service.name=a,service.version=7"}
    report = doctor(server.url, "--test-alert", "--webhook", webhook.url, code=0, env=env)
    for line in (
        "ok hook spans are from a 7",
        "ok database the test span arrived",
        "ok processor 1 running",
        "warn traffic no request",
        "a notifier ran for webhook",
        "ok alerts webhook took a test alert",
    ):
        assert line in report
    assert [alert["labels"]["alertname"] for alert in webhook.alerts] == ["PrefixwatchTest"]
    server.pipeline.settle()
    assert server.database.tuples(
        "SELECT (SELECT count() FROM requests), count() FROM findings"
    ) == [(0, 0)]


def test_it_reports_what_traffic_shows_and_a_contact_that_refuses(server, webhook, simulator):
    recent = [replace(each, time_ns=time.time_ns()) for each in healthy(simulator, betas=())]
    post(server.url, otlp(recent, **{"prefixwatch.dropped_spans": 5}))
    server.pipeline.settle()
    webhook.status = 404
    report = doctor(server.url, "--test-alert", "--webhook", webhook.url, code=1)
    assert "warn traffic 3 requests lacked the beta" in report
    assert "prefixwatch run --add-beta" in report
    assert "warn traffic 5 spans were dropped" in report
    assert "fail alerts webhook took no test alert: it answered 404" in report
    assert webhook.url not in report


def test_it_names_a_missing_server_and_a_wrong_token(storage):
    assert "nothing is listening there" in doctor(f"http://127.0.0.1:{free_port()}", code=1)
    with run_server(storage, token="right") as server:
        report = doctor(server.url, code=1, env={"PREFIXWATCH_TOKEN": "wrong"})
    assert re.search("fail endpoint .*401.*PREFIXWATCH_TOKEN", report)


RULE = {
    "uid": "prefixwatch-mismatch",
    "title": "PrefixBindingMismatch",
    "data": [{"datasourceUid": "ours"}],
    "notification_settings": {"receiver": "pages"},
}
PAUSED_PROBLEM = RULE | {"title": "Problem", "isPaused": True}
UNROUTED = [RULE | {"notification_settings": None}]
SLACK = "https://hooks.slack.com/services/T/B/hunter2"


def points(kind="webhook", **settings):
    return [{"name": "pages", "type": kind, "settings": settings}]


def evaluated(**state):
    return {"data": {"groups": [{"rules": [{"name": RULE["title"], **state}]}]}}


def attempts(time="2027-01-02T10:00:00Z", error=""):
    last = {"name": "webhook", "lastNotifyAttempt": time, "lastNotifyAttemptError": error}
    return [{"name": "pages", "integrations": [last]}]


@contextmanager
def grafana(changes):
    """Stands in for the calls of Grafana's API that the check makes, by their last word."""
    answers = {
        "alert-rules": [RULE],
        "health": {"status": "OK"},
        "rules": evaluated(health="ok"),
        "policies": {"receiver": "pages"},
        "contact-points": points(url="https://alerts.example.com/"),
        "receivers": attempts(),
    } | changes

    async def answer(request):
        if request.headers.get("Authorization") != "Bearer right":
            raise web.HTTPUnauthorized
        if (body := answers[request.path.rpartition("/")[2]]) is None:
            raise web.HTTPNotFound
        return web.json_response(body, status=400 if "'ERROR'" in str(body) else 200)

    app = web.Application()
    app.router.add_get("/api/{path:.*}", answer)
    with listen(Address.parse(":0"), None) as listener, serving(app, listener):
        yield local_url(listener)


@pytest.mark.parametrize(
    ("changes", "verdicts", "found"),
    [
        ({}, "ok ok", "(webhook) delivered its last notification"),
        ({"health": {"status": "ERROR", "message": "no route"}}, "fail ok", "fails: no route"),
        ({"alert-rules": [RULE | {"isPaused": True}]}, "fail ok", "is paused"),
        ({"alert-rules": [RULE | {"uid": "theirs"}]}, "fail", "has no rule"),
        (
            {"alert-rules": [RULE, RULE | {"title": "Problem", "isPaused": True}]},
            "fail ok",
            "paused",
        ),
        ({"rules": evaluated(health="error", lastError="no column")}, "fail ok", "no column"),
        ({"alert-rules": None}, "fail", "no Grafana answers"),
        ({"contact-points": []}, "ok fail", "pages reaches nobody"),
        ({"contact-points": points(url="http://alerts.invalid/")}, "ok fail", "reaches nobody"),
        ({"contact-points": points(url=SLACK)}, "ok fail", "a webhook's body to Slack"),
        ({"receivers": attempts(error=f'Post "{SLACK}": no_service')}, "ok fail", "no_service"),
        ({"receivers": attempts("0001-01-01T00:00:00.000Z")}, "ok skip", "no delivery"),
        ({"receivers": None}, "ok skip", "no delivery"),
        ({"alert-rules": UNROUTED}, "ok ok", "contact point pages"),
        ({"alert-rules": UNROUTED, "policies": {"routes": [{}]}}, "ok warn", "not checked"),
        (
            {
                "alert-rules": UNROUTED,
                "contact-points": points("email", addresses="<example@email.com>"),
            },
            "ok fail",
            "reaches nobody",
        ),
    ],
)
def test_grafana_and_its_contacts_are_checked(changes, verdicts, found):
    with grafana(changes) as url:
        checks = list(check_grafana(url, "right"))
    assert [check.verdict for check in checks] == verdicts.split()
    assert any(found in check.found for check in checks)
    assert "hunter2" not in str(checks)


def test_a_grafana_that_refuses_the_token_is_named():
    with grafana({}) as url:
        [check] = check_grafana(url, "wrong")
    assert (check.verdict, "PREFIXWATCH_GRAFANA_TOKEN" in check.fix) == ("fail", True)
