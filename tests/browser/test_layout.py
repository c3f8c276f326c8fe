"""Every screen fits a phone and a laptop, in both themes, with 40 services and their problems."""

from urllib.parse import quote

import pytest

from prefixwatch.dashboards.html import render_report
from prefixwatch.processors.reports.build import build_report
from prefixwatch.processors.reports.query import Query
from tests.support.troubled_fleet import AWKWARD, LONG_NAME

SCREENS = [
    "/",
    f"/?service={LONG_NAME}",
    "/problems/{problem}",
    "/incidents/{incident}",
    "/conversations/{conversation}",
    "/cost?sort=name",
    f"/cost?service={LONG_NAME}&by=version",
    "/health",
    f"/search?q={quote(AWKWARD, safe='')}",
    f"/search?q={LONG_NAME}-not",
    "/setup",
    "/runbooks/prefix-binding-mismatch",
    f"/{LONG_NAME}",
]

# Figures and controls that reach past either edge of the window.
OFF_SCREEN = """() => [...document.querySelectorAll(".n, b, button, .button, summary, .block")]
    .filter((e) => e.checkVisibility())
    .filter((e) => (({left, right}) => left < 0 || right > innerWidth)(e.getBoundingClientRect()))
    .map((e) => e.textContent)"""

# Text whose contrast with what lies behind it is under WCAG's 4.5.
FAINT = """() => {
  const channels = (colour) => colour.match(/[\\d.]+/g).map(Number);
  const light = (colour) => channels(colour).slice(0, 3).map((v) => v / 255)
    .map((v) => (v <= 0.04045 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4))
    .reduce((sum, v, at) => sum + v * [0.2126, 0.7152, 0.0722][at], 0.05);
  const behind = (e) => {
    const colour = getComputedStyle(e).backgroundColor;
    return channels(colour).length === 3 ? colour : behind(e.parentElement);
  };
  return [...document.querySelectorAll("body *")]
    .filter((e) => e.checkVisibility() && [...e.childNodes].some((n) => n.data?.trim()))
    .filter((e) => {
      const ratio = light(getComputedStyle(e).color) / light(behind(e));
      return Math.max(ratio, 1 / ratio) < 4.5;
    }).map((e) => e.textContent);
}"""


def check_fit(page):
    backgrounds = set()
    for width, scheme in ((390, "dark"), (1280, "light")):
        page.set_viewport_size({"width": width, "height": 800})
        page.emulate_media(color_scheme=scheme)
        assert page.evaluate("document.documentElement.scrollWidth") == width
        assert page.evaluate(OFF_SCREEN) == []
        assert page.evaluate(FAINT) == []
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2


@pytest.mark.parametrize("path", SCREENS)
def test_a_screen_fits_and_can_be_read(site, page, path):
    [example] = site.database.rows(
        f"SELECT problem, incident, conversation FROM failures WHERE service = '{LONG_NAME}' "
        "AND type = 'mismatch' LIMIT 1"
    )
    assert page.goto(path.format(**example)).status in (200, 404)
    check_fit(page)
    assert page.locator("h1").count() == 1
    assert page.evaluate("document.documentElement.scrollHeight") < 4000


def test_an_open_menu_fits_a_phone(page):
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto("/")
    for menu in page.locator("details.menu").all():
        menu.locator("summary").click()
        box = menu.locator("> div").bounding_box()
        assert 0 <= box["x"] < box["x"] + box["width"] <= 390
        page.keyboard.press("Escape")


def test_the_changed_block_is_marked_in_both_strips(site, page):
    page.goto(f"/problems/{site.problem('checkout', 'message_edited')}")
    produced, replayed = (block.bounding_box() for block in page.locator(".block.changed").all())
    mark = page.locator("text=first change").bounding_box()
    assert produced["x"] == replayed["x"]
    assert produced["x"] < mark["x"] + mark["width"] / 2 < produced["x"] + produced["width"]
    assert page.locator(".block.lost").count() == 2


def test_the_report_is_one_file_that_leads_with_what_to_change(site, page, tmp_path):
    query = Query.parse({"before": "5.0", "after": "5.1"})
    file = tmp_path / "report.html"
    file.write_text(render_report(build_report(site.database, query)), encoding="utf-8")
    page.goto(file.as_uri())
    check_fit(page)
    assert "checkout" in page.inner_text("#comparison")
    assert page.locator("a[href^='/'], script, form").count() == 0
