"""From an alert or an id to the cause, with figures that are true."""

import pytest
from playwright.sync_api import expect

from prefixwatch.core.money import usd
from tests.support.server import get
from tests.support.troubled_fleet import AWKWARD, LONG_NAME, SERVICES


def search(page, text):
    page.keyboard.press("/")
    page.keyboard.insert_text(text)
    with page.expect_navigation():
        page.keyboard.press("Enter")


def choose(page, menu, option):
    page.click(f"{menu} summary")
    with page.expect_navigation():
        page.locator(menu).get_by_role("link", name=option, exact=True).click()


def test_every_problem_is_on_some_page_and_the_costliest_can_come_first(site, page):
    listed = get(f"{site.url}/api/problems?since=7d&limit=1000").json()["problems"]
    assert (len(SERVICES), len(LONG_NAME)) == (40, 81)
    assert len(listed) >= 320
    page.goto("/?state=all")
    choose(page, "#sort", "Wasted")
    dearest = max(problem["wasted_usd"] or 0 for problem in listed)
    expect(page.locator("[data-label=Wasted]").first).to_have_text(usd(dearest))
    expect(page.locator(".pager")).to_contain_text(f"1 to 25 of {len(listed)} problems")
    seen = []
    while True:
        seen += page.locator("[name=problem]").evaluate_all("all => all.map(box => box.value)")
        if not page.locator("[rel=next]").count():
            break
        page.goto(page.get_attribute("[rel=next]", "href"))
    assert sorted(seen) == sorted(problem["id"] for problem in listed)


def test_a_row_names_every_version_and_outcome(page):
    page.goto("/")
    page.click("#filter-service summary")
    page.fill("#filter-service [type=search]", "check")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    row = page.locator(".problems tbody tr").first
    for text in ("5.1\n×12", "5.0\n×3", "12 rejected", "3 dropped"):  # noqa: RUF001
        assert text in row.inner_text()
    row.locator(".row-link").click()
    expect(page.locator("#versions tbody tr")).to_have_text(
        ["5.2 Verify 4 0 0", "5.1 24 12 rejected 0", "5.0 10 3 dropped 0"], use_inner_text=True
    )
    expect(page.locator("#stuck tbody tr")).to_have_count(4)
    expect(page.locator("#tenants")).to_contain_text("acme")


@pytest.mark.parametrize("cause", ["message_edited", "system_rerendered"])
def test_each_edit_of_one_conversation_opens_its_own_blocks(page, cause):
    page.goto("/?service=two-edits")
    page.click(f".row-link:has-text('{cause}')")
    page.click("#strips h2 a")
    expect(page.locator("h1")).to_contain_text(cause)
    expect(page.locator("#fix")).to_contain_text("two/agent.py:39 in Agent.turn")


def test_the_share_that_will_break_on_the_next_model_leads_to_why(page):
    page.goto("/?service=old-model")
    expect(page.locator("#latent")).to_contain_text("50.0% of conversations (1 of 2)")
    page.click("#latent a")
    expect(page.locator(".row-link")).to_have_text(["system_rerendered at system"])


def test_a_stuck_conversation_is_shown_turn_by_turn(site, page):
    page.goto(f"/problems/{site.problem('checkout', 'message_edited')}")
    page.click(f"#stuck >> text={site.fleet.stuck[0].conversation_id}")
    expect(page.locator(".tiles")).to_contain_text("Turn 4")
    expect(page.locator("#turns tbody")).to_have_count(6)
    second = site.fleet.stuck[1]
    expect(page.locator("#turn-2 [data-label=Read]")).to_have_text(f"{second.cache_read_tokens:,}")
    page.click("#turn-5 >> text=See the blocks")
    expect(page.locator("#facts")).to_contain_text(site.fleet.stuck[4].request_id)


def test_one_field_finds_anything(site, page):
    failed, healthy = site.fleet.stuck[-1], site.fleet.healthy[2]
    problem = site.problem("checkout", "message_edited")
    page.goto("/cost")
    for text in (failed.request_id, f" {failed.trace_id} "):
        search(page, text)
        expect(page.locator("#facts")).to_contain_text(failed.request_id)
    incident = page.url.rpartition("/")[2][:16]
    for text in (healthy.request_id, healthy.trace_id):
        search(page, text)
        expect(page.locator("#turn-3.chosen")).to_contain_text(healthy.request_id)
    for text, path in (
        (problem[:7], f"/problems/{problem}"),
        (incident[:8], f"/incidents/{incident}"),
        (healthy.conversation_id, f"/conversations/{healthy.conversation_id}"),
    ):
        search(page, text)
        assert page.url == site.url + path
    search(page, "globex")
    expect(page.locator("#filter-tenant summary")).to_contain_text("globex")


def test_ranges_and_filters_are_stated_and_follow_the_reader(page):
    page.goto("/?state=all")
    expect(page.locator("#range summary")).to_have_text("Last 7 days")
    choose(page, "#range", "Last month")
    choose(page, "#filter-service", "last-month")
    expect(page.locator(".problems tbody tr")).to_have_count(1)
    page.click("header >> text=Cost")
    expect(page.locator("#range summary")).to_have_text("Last month")
    expect(page.locator("#groups tbody")).to_contain_text("last-month")
    page.click("#range summary")
    page.fill("#range [name=since]", "2020-02-03T04:05")
    page.fill("#range [name=until]", "2020-03-01T00:00")
    page.click("#range button")
    expect(page.locator("#stated-range")).to_have_text(
        "Feb 3 2020, 04:05 to Mar 1 2020, 00:00, UTC"
    )
    expect(page.locator("main")).to_contain_text("No request matches")
    page.click("[aria-label='Remove the service filter']")
    assert "service=" not in page.url


def test_spend_has_totals_by_service_near_the_top(site, page):
    totals = get(f"{site.url}/api/report?since=7d").json()["totals"]
    page.goto("/cost")
    expect(page.locator("#groups tfoot")).to_contain_text(usd(totals["cost_usd"]))
    assert page.locator("#groups").bounding_box()["y"] < 1600
    page.click("#groups >> text=Requests")
    page.click("#groups >> text=sales-agent")
    expect(page.locator("#groups thead")).to_contain_text("Service, version")


@pytest.mark.parametrize("path", ["/", "/cost"])
def test_unpriced_waste_is_not_zero_dollars(page, path):
    page.goto(f"{path}?service=new-model")
    assert "no price" in page.inner_text("main")
    assert "$0.00" not in page.inner_text("#problems, .tiles")


def test_silence_and_refusals_are_not_health(page):
    page.goto("/")
    expect(page.locator("#unwell")).to_contain_text("Every call is failing in expired-key")
    page.click("#unwell a")
    rows = page.locator("#services tbody tr")
    expect(rows.first).to_contain_text("failing last error: 401 authentication_error")
    expect(rows.filter(has_text="nightly-export")).to_contain_text("silent")
    expect(rows.filter(has_text="nightly-export")).to_contain_text("3 days ago")


def test_nobody_on_foundry_is_told_to_add_the_beta(page):
    for service, advised in (("no-beta", 1), ("on-foundry", 0)):
        page.goto(f"/health?service={service}")
        expect(page.locator("#services tbody tr")).to_have_count(1)
        expect(page.locator("a[href='/runbooks/reporting-off']")).to_have_count(advised)


def test_the_ranked_list_leads_the_cost_screen(site, page):
    first = get(f"{site.url}/api/report?since=7d").json()["savings"][0]
    page.goto("/cost")
    row = page.locator("main table tbody tr").first
    for text in (first["kind"], first["service"], first["call_site"], usd(first["saving_usd"])):
        expect(row).to_contain_text(text)
    page.click("text=Show more")
    expect(page.locator("#savings tbody tr")).to_have_count(50)
    row.get_by_text("Example request").click()
    expect(page.locator("main")).to_contain_text(first["request_id"])


def test_names_from_spans_stay_text(page):
    page.goto("/")
    choose(page, "#filter-service", AWKWARD)
    for link in (".row-link", "#requests .row-link", "text=See the conversation"):
        with page.expect_navigation() as navigation:
            page.locator(link).first.click()
        assert navigation.value.status == 200
        assert AWKWARD in page.inner_text("main")
        assert page.locator("img").count() == 0
