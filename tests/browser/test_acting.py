"""Resolving, snoozing and copying, by mouse, by keyboard and without the script."""

from playwright.sync_api import expect

from tests.support.server import feed, get
from tests.support.troubled_fleet import BUGS


def states(site, service):
    listed = get(f"{site.url}/api/problems?service={service}").json()["problems"]
    return {problem["id"]: problem["state"] for problem in listed}


def test_resolved_in_a_version_and_regressed_in_it(site, page):
    page.goto(f"/problems/{site.problem('docs-agent', 'system_rerendered')}")
    page.click("#resolve-in summary")
    page.fill("#resolve-in [name=version]", "3.0")
    page.keyboard.press("Enter")
    expect(page.locator("#state")).to_contain_text("resolved in 3.0")
    feed(site.pipeline, site.fleet.converse("docs-agent", "3.0", -60, BUGS[0]))
    page.goto("/")
    page.click(".tabs >> text=Regressed")
    expect(page.locator(".problems tbody tr")).to_contain_text(["docs-agent"])


def test_a_fix_is_verified_and_then_resolved_in_its_version(site, page):
    def verify(conversations):
        talks = [site.fleet.converse("sales-copilot", "4.0", 60) for _ in range(conversations)]
        feed(site.pipeline, [exchange for talk in talks for exchange in talk])
        page.goto(f"/problems/{site.problem('sales-copilot', 'tool_set_changed')}")
        page.locator("#versions tr", has_text="4.0").get_by_text("Verify").click()
        return page.locator("#verification")

    expect(verify(5).locator("button")).to_have_count(0)
    expect(page.locator("#verification")).to_contain_text("early")
    verify(35).locator("button").click()
    expect(page.locator("#state")).to_contain_text("resolved in 4.0")


def test_snoozing_and_waking_need_no_script(site, browser):
    problem = site.problem("fraud-agent", "message_edited")
    with browser.new_context(java_script_enabled=False) as context:
        page = context.new_page()
        page.goto(f"{site.url}/problems/{problem}")
        page.click("#snooze summary")
        page.click("text=For a week")
        expect(page.locator("#state")).to_contain_text("snoozed until")
        assert states(site, "fraud-agent")[problem] == "snoozed"
        page.click("text=End snooze")
        expect(page.locator("#state .badge")).to_have_text("open")


def test_several_are_resolved_from_the_list_by_keyboard_alone(site, page):
    page.goto("/?service=legal-agent")
    for key in ("j", "Shift+Tab", "Space", "j", "j", "Shift+Tab", "Space"):
        page.keyboard.press(key)
    ticked = page.locator("[name=problem]:checked").evaluate_all("all => all.map(b => b.value)")
    for _ in range(20):
        page.keyboard.press("Shift+Tab")
        if page.evaluate("document.activeElement.value") == "resolve":
            break
    page.keyboard.press("Enter")
    expect(page.locator("[role=status]")).to_contain_text("Resolved")
    resolved = [id for id, state in states(site, "legal-agent").items() if state == "resolved"]
    assert sorted(resolved) == sorted(ticked)
    assert len(ticked) == 2
    expect(page.locator("#filter-service summary")).to_contain_text("legal-agent")


def test_a_form_on_another_site_changes_nothing(site, browser):
    problem = site.problem("orders-agent", "message_edited")
    form = (
        f"<form method=post action={site.url}/problems/{problem}>"
        "<button name=action value=resolve>Win a prize</button></form>"
    )
    with browser.new_context() as context:
        page = context.new_page()
        page.set_content(form)
        with page.expect_navigation() as navigation:
            page.click("button")
    assert navigation.value.status == 403
    assert states(site, "orders-agent")[problem] == "open"


def test_a_problem_is_copied_as_markdown(site, page):
    problem = site.problem("checkout", "message_edited")
    page.goto(f"/problems/{problem}")
    page.click("#copy")
    expect(page.locator("#copy")).to_have_text("Copied")
    copied = page.evaluate("navigator.clipboard.readText()")
    assert copied.startswith("## `message_edited at messages.content` in `checkout`")
    assert f"{site.url}/problems/{problem}" in copied
    assert get(site.url + page.get_attribute("#copy", "href")).data.decode() == copied
