"""What each token opens, and what another site's page can make a browser do."""

from base64 import b64encode
from contextlib import contextmanager

import pytest
import urllib3
from aiohttp import web
from prometheus_client import CollectorRegistry

import prefixwatch
from prefixwatch.core.errors import SetupError
from prefixwatch.core.server.access import Access
from prefixwatch.core.server.listen import Address, listen, local_url
from prefixwatch.core.server.service import application, serving
from prefixwatch.serving.server import run_server
from prefixwatch.sources.storage import Storage
from tests.support.cli import cli
from tests.support.server import get, post

SENDER = {"Authorization": "Bearer sends"}
ADMIN = {"Authorization": "Bearer reads"}


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    storage = Storage(tmp_path_factory.mktemp("access"))
    with run_server(storage, token="sends", admin_token="reads") as server:
        yield server.url


@contextmanager
def listener_with(access):
    """Every route of it answers 200, if the request gets that far."""

    async def reached(_):
        return web.Response()

    app = application(access, CollectorRegistry(), lambda: {"status": "ok"})
    app.router.add_route("*", "/{path:.*}", reached)
    with listen(Address.parse(":0"), None) as listener, serving(app, listener):
        yield local_url(listener)


def status(method, url, headers):
    return urllib3.request(method, url, headers=headers, retries=False).status


def test_the_sending_token_sends_and_does_nothing_else(guarded):
    assert post(guarded, b"", **SENDER).status == post(guarded, b"", **ADMIN).status == 200
    assert post(guarded, b"").status == post(guarded, b"", Authorization="Basic !").status == 401
    assert get(f"{guarded}/healthz").status == 200
    browser = {"Authorization": "Basic " + b64encode(b"anyone:reads").decode()}
    for path in ("/", "/api/mismatches", "/api/status", "/api/snoozes", "/metrics"):
        refused = get(guarded + path, **SENDER)
        assert refused.status == get(guarded + path).status == 401
        assert b"PREFIXWATCH_TOKEN only sends spans" in refused.data
        assert get(guarded + path, **ADMIN).status == get(guarded + path, **browser).status == 200
    assert status("PUT", f"{guarded}/api/snoozes?until=3650d&service=a", SENDER) == 401


def test_commands_read_with_the_admin_token(guarded, monkeypatch):
    monkeypatch.setenv("PREFIXWATCH_TOKEN", "sends")
    assert "Set PREFIXWATCH_ADMIN_TOKEN" in cli("mismatches", "--server", guarded, code=2)
    with pytest.raises(SetupError, match="PREFIXWATCH_ADMIN_TOKEN"):
        prefixwatch.report_frames(server=guarded)
    cli("mismatches", "--server", guarded.replace("//", "//me:reads@"))
    monkeypatch.setenv("PREFIXWATCH_ADMIN_TOKEN", "reads\n")
    cli("mismatches", "--server", guarded)
    assert prefixwatch.report_frames(server=guarded)["groups"].empty


@pytest.mark.parametrize(
    ("admin_token", "code", "verdict"),
    [(None, 0, "warn"), ("wrong", 1, "fail"), ("reads", 0, "ok")],
)
def test_doctor_says_how_far_its_tokens_let_it_look(guarded, admin_token, code, verdict):
    env = {"PREFIXWATCH_TOKEN": "sends", "PREFIXWATCH_ADMIN_TOKEN": admin_token}
    report = cli("doctor", code=code, PREFIXWATCH_ENDPOINT=guarded, **env)
    assert [verdict, "database"] in [line.split()[:2] for line in report.splitlines()]
    assert ("PREFIXWATCH_ADMIN_TOKEN" in report) == (verdict != "ok")


def test_with_only_the_sending_token_the_rest_is_closed_and_says_what_to_set():
    with listener_with(Access(token="sends")) as url:
        assert post(url, b"", **SENDER).status == 200
        for headers in ({}, SENDER, {"Authorization": "Bearer "}):
            refused = get(url, **headers)
            assert (refused.status, b"PREFIXWATCH_ADMIN_TOKEN" in refused.data) == (403, True)


def test_what_has_no_token_is_served_only_under_a_local_name():
    with listener_with(Access()) as url:
        assert get(url, Host="localhost:1").status == 200
        assert get(url, Host="rebound.example").status == 403
    with listener_with(Access(admin_token="reads")) as url:
        assert (post(url, b"").status, get(url).status) == (200, 401)
        assert post(url, b"", Host="rebound.example").status == 403


@pytest.mark.parametrize("method", ["POST", "PUT", "PATCH", "DELETE"])
def test_another_site_can_change_nothing(method):
    with listener_with(Access(admin_token="reads", public_url="http://watch.example/a")) as url:
        for headers, expected in [
            ({}, 200),
            ({"Origin": url}, 200),
            ({"Origin": "http://watch.example"}, 200),
            ({"Origin": "https://proxy.example", "Sec-Fetch-Site": "same-origin"}, 200),
            ({"Origin": "http://other.example"}, 403),
            ({"Origin": "http://127.0.0.1:1"}, 403),
            ({"Origin": "null"}, 403),
            ({"Origin": url, "Sec-Fetch-Site": "same-site"}, 403),
            ({"Sec-Fetch-Site": "cross-site"}, 403),
        ]:
            assert status(method, f"{url}/form", ADMIN | headers) == expected, headers
        assert get(url, **ADMIN, **{"Sec-Fetch-Site": "cross-site"}).status == 200


@pytest.mark.parametrize("variable", ["PREFIXWATCH_TOKEN", "PREFIXWATCH_ADMIN_TOKEN"])
@pytest.mark.parametrize("command", ["serve --listen :0", "mismatches", "doctor"])
def test_a_token_that_is_not_ascii_is_refused_by_name(tmp_path, variable, command):
    output = cli(*command.split(), "--data", tmp_path, code=2, **{variable: "sésame"})
    assert f"{variable} may have only printable ASCII" in output
    assert "sésame" not in output


def test_one_secret_cannot_be_both_tokens(tmp_path):
    env = {"PREFIXWATCH_TOKEN": "same", "PREFIXWATCH_ADMIN_TOKEN": "same"}
    assert "must differ" in cli("serve", "--listen", ":0", "--data", tmp_path, code=2, **env)
