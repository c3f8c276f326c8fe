"""The page and the HTML report, in Chromium."""

import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

from prefixwatch.core.money import usd
from prefixwatch.dashboards.html import render_report
from prefixwatch.dashboards.strips import Gap, strip_columns
from prefixwatch.processors.analysis.side_by_side import Cell, Row
from prefixwatch.processors.reports.build import build_report
from prefixwatch.processors.reports.query import Query
from tests.support.programs import need
from tests.support.server import get, serve_process


@pytest.fixture(scope="module")
def browser():
    need("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def page(browser):
    """Fails the test if the page logs an error or asks for anything but a document."""
    page, noise = browser.new_page(), []
    page.on("console", lambda message: noise.append(message.text))
    page.on("request", lambda r: r.is_navigation_request() or noise.append(r.url))
    yield page
    page.close()
    assert noise == []


def test_from_the_overview_to_the_changed_block(site, page):
    page.goto(site.url)
    assert site.awkward in page.inner_text("#incidents")
    assert page.locator("img").count() == 0
    assert usd(site.totals["wasted_usd"]) in page.inner_text("#causes")
    assert any(bar.is_visible() for bar in page.locator("#waste .column .waste").all())

    page.click("#incidents td.n a")
    page.click(f"text={site.incident}")
    assert "Freeze system" in page.inner_text("#fix")
    produced, replayed = (block.bounding_box() for block in page.locator(".block.changed").all())
    mark = page.locator("text=first change ↓").bounding_box()
    assert produced["x"] == replayed["x"]
    assert produced["x"] < mark["x"] + mark["width"] / 2 < produced["x"] + produced["width"]
    assert page.locator(".block.lost").count() == 2


def test_choosing_a_service(site, page):
    page.goto(site.url)
    page.select_option("select", "plain")
    page.click("button")
    assert "No thinking block failed" in page.inner_text("#incidents")
    assert "thinking_stripped" in page.inner_text("#warnings")


def test_light_and_dark(site, page):
    page.goto(site.url)
    colours = set()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        colours.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(colours) == 2


def test_the_report_is_one_file(site, page, tmp_path):
    query = Query.parse({"before": "1", "after": "2", "service": site.awkward})
    file = tmp_path / "report.html"
    file.write_text(render_report(build_report(site.database, query)), encoding="utf-8")
    page.goto(file.as_uri())
    assert site.awkward in page.inner_text("#comparison")
    assert "system_rerendered" in page.inner_text("#fixes")


def test_bad_addresses_name_their_fault(site):
    missing, bad = get(f"{site.url}/incidents/%3Cb%3E"), get(f"{site.url}/?since=soon")
    assert (missing.status, bad.status) == (404, 400)
    assert b"no incident &lt;b&gt;" in missing.data
    assert b"not a time" in bad.data


def test_the_empty_page_needs_the_token_and_says_how_to_send_data(tmp_path, browser):
    environment = os.environ | {"PREFIXWATCH_ADMIN_TOKEN": "secret"}
    with serve_process(tmp_path / "log", "--data", tmp_path / "data", env=environment) as (_, url):
        assert get(url).status == 401
        page = browser.new_page(http_credentials={"username": "any", "password": "secret"})
        page.goto(url)
        assert f"PREFIXWATCH_ENDPOINT={url}" in page.inner_text("main")
        page.close()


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
