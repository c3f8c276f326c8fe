"""One server with the whole simulated fleet. A test that changes a state has its own service."""

from types import SimpleNamespace

import pytest

from prefixwatch.serving.server import run_server
from prefixwatch.sources.storage import Storage
from tests.browser.chromium import chromium
from tests.support.programs import need
from tests.support.troubled_fleet import troubled_fleet


@pytest.fixture(scope="session")
def browser():
    need("chromium")
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    with run_server(Storage(tmp_path_factory.mktemp("data"))) as server:
        fleet = troubled_fleet(server.pipeline)

        def problem(service, cause):
            sql = "SELECT problem FROM failures WHERE service = {s:String} AND cause = {c:String}"
            return server.database.tuples(sql, s=service, c=cause)[0][0]

        yield SimpleNamespace(**vars(server), fleet=fleet, problem=problem)


@pytest.fixture
def page(browser, site):
    """Fails the test if the page logs an error or asks for anything but a document."""
    context = browser.new_context(
        base_url=site.url, permissions=["clipboard-read", "clipboard-write"]
    )
    page, noise = context.new_page(), []
    page.on("console", lambda m: "status of 4" in m.text or noise.append(m.text))
    page.on("pageerror", noise.append)
    page.on("request", lambda r: r.is_navigation_request() or noise.append(r.url))
    yield page
    context.close()
    assert noise == []
