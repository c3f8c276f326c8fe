"""What Slack and PagerDuty hear of problems. Both are stand-ins on this machine."""

import json

import pytest

from prefixwatch.alerts.notifier.contacts import Contact
from prefixwatch.alerts.rules import PROBLEM
from prefixwatch.alerts.settings import Alerting
from prefixwatch.processors.queries import actions
from tests.support.timeline import Timeline

DAY = 24 * 60
UNSEEN = {"cause": "producer_unseen", "first_changed": ""}
TITLE = "system_rerendered at system"


class People(Timeline):
    def __init__(self, database, webhook, monkeypatch):
        alerting = Alerting(slack=webhook.url, pagerduty_key="key", pagerduty_url=webhook.url)
        super().__init__(database, alerting, monkeypatch)
        self._webhook = webhook

    @property
    def slack(self):
        return [body["text"] for body in self._webhook.bodies if "blocks" in body]

    @property
    def words(self):
        return [text[1 : text.index("]")] for text in self.slack]

    @property
    def events(self):
        return [body for body in self._webhook.bodies if "routing_key" in body]

    @property
    def pager(self):
        """Each event's action, and the number of its alert."""
        keys = list(dict.fromkeys(event["dedup_key"] for event in self.events))
        return [(event["event_action"], keys.index(event["dedup_key"])) for event in self.events]

    def ids(self, where="true"):
        return [
            row[0] for row in self.database.tuples(f"SELECT problem FROM problems WHERE {where}")
        ]

    def services(self, minute, numbers):
        common = {"reason": "prefix_binding_mismatch", "outcome": "dropped", "cause": "tail_kept"}
        rows = (common | {"service": f"s{n}", "incident": f"x-{n}"} for n in numbers)
        self.findings(minute, "mismatch", *rows)


@pytest.fixture
def people(emptied, webhook, monkeypatch):
    monkeypatch.setattr(Contact, "rules", (PROBLEM,))  # the other rules would only take time
    return People(emptied, webhook, monkeypatch)


def test_a_problem_is_one_page_until_it_worsens_ends_or_regresses(people):
    for minute in range(9):
        people.mismatches(minute, *(f"{minute} {n}" for n in range(6)))
        people.run(minute)
    people.restart()
    people.settle(10)
    assert people.slack == ["[NEW critical] prefix_binding_mismatch in agent 2: " + TITLE]
    people.mismatches(11, "refused", outcome="rejected")
    people.settle(11)
    people.mismatches(40, *range(700))
    people.settle(40, 50)
    people.mismatches(DAY + 45, "next day")
    people.settle(DAY + 45)

    [problem] = people.ids()
    actions.resolve(people.database, problem, "3")
    people.mismatches(DAY + 50, "old", version="3", producer_service="agent", producer_version="2")
    people.deployed("2")
    people.settle(DAY + 50)
    people.mismatches(DAY + 60, "again", version="3")
    people.settle(DAY + 60, 3 * DAY)
    assert [word.removesuffix(" critical") for word in people.words] == [
        *("NEW", "WORSE", "WORSE", "STILL FAILING", "RESOLVED", "REGRESSED")
    ]
    assert people.pager == [("trigger", 0)] * 4 + [("resolve", 0), ("trigger", 0)]


def test_only_production_and_reported_mismatches_wake_someone(people):
    people.mismatches(0, "a", environment="staging")
    people.mismatches(0, "b", environment="production", outcome="unreported")
    people.findings(0, "warning", {"kind": "thinking_stripped"})
    people.findings(0, "cache_miss", {"cause": "ttl_expired"})
    people.mismatches(0, "imported", cause="tail_kept", tags=["backfill"])
    people.settle(0)
    assert (people.words, people.pager) == (["NEW warning"] * 3, [])
    actions.snooze(people.database, *people.ids("environment = 'staging'"), people.at(DAY))
    people.mismatches(1, "c", environment="production", outcome="rejected", tenant="acme")
    people.settle(1)
    assert (people.words[3:], people.pager) == (["WORSE critical"], [("trigger", 0)])
    details = people.events[0]["payload"]["custom_details"]
    assert (details["environment"], details["tenant"]) == ("production", "acme")


def test_a_snooze_holds_until_the_problem_gets_worse(people):
    people.mismatches(0, "a")
    actions.snooze(people.database, *people.ids(), people.at(9 * DAY))
    people.mismatches(1, "b")
    people.settle(1)
    assert people.slack == []
    people.mismatches(2, "c", outcome="rejected")
    people.settle(2)
    assert people.pager == [("trigger", 0)]


def test_many_services_are_one_page_that_closes_with_the_last(people):
    people.services(0, range(250))
    people.run(0)
    people.services(0.02, range(250, 500))
    people.run(0.03, 0.08)
    assert people.slack == ["[NEW critical] 500 problems in 500 of your services: tail_kept (500)"]
    people.services(0.5, [500])
    people.settle(0.5, 2)
    assert people.pager == [("trigger", 0)] * 2
    keys = [row[0] for row in people.database.tuples("SELECT problem_key FROM problems")]
    for minute, some, actions_so_far in ((3, keys[1:], 2), (4, keys[:1], 3)):
        rows = [{"problem_key": key, "as_of": people.stamp(minute)} for key in some]
        people.database.insert("resolutions", rows)
        people.settle(minute)
        assert len(people.pager) == actions_so_far
    assert (people.pager[-1], people.words[2:]) == (("resolve", 0), ["RESOLVED"] * 2)


def test_a_cause_that_comes_late_is_no_second_page(people):
    people.mismatches(0, "a", key=-1, **UNSEEN)
    people.run(0, 0.2)
    people.mismatches(0, "a", key=-1, as_of=people.stamp(1))
    people.settle(1)
    people.mismatches(2, "b", key=-2, **UNSEEN)
    people.settle(2, 3)
    people.mismatches(2, "b", key=-2, as_of=people.stamp(3))
    people.settle(4, 10)
    actions.resolve(people.database, *people.ids())
    people.settle(11)
    assert people.pager == [("trigger", 0), ("resolve", 0)]
    assert people.words == ["NEW critical", "RESOLVED"]


def test_a_page_stays_owed_for_days_and_across_a_restart(people, webhook):
    webhook.status = 503
    people.run(0)
    people.mismatches(1, "a")
    people.settle(1)
    people.minute = 3 * DAY
    people.restart()
    webhook.status = 200
    people.settle(3 * DAY)
    assert people.events[0]["payload"]["custom_details"]["fix"] == "Undo it."


def test_what_the_last_release_told_stays_told_and_can_be_closed(people):
    group = {"alertname": "PrefixBindingMismatch", "cause": "system_rerendered", "place": "system"}
    key = json.dumps(group | {"reason": "prefix_binding_mismatch", "service": "agent"})
    told = {"rule": group["alertname"], "group_key": key, "time": people.stamp(-5), "state": "{}"}
    people.database.insert("notifications", [told | {"contact": c} for c in ("slack", "pagerduty")])
    people.mismatches(-5, "before")
    people.findings(-5, "warning", {"kind": "latent_mismatch", "cause": "tail_kept"})
    people.settle(0)
    people.mismatches(1, "after", environment="production")
    people.settle(1)
    assert (people.slack, people.pager) == ([], [])
    for minute, environment in ((2, ""), (3, "production")):
        [problem] = people.ids(f"environment = '{environment}' AND severity = 'critical'")
        assert people.pager == []
        actions.resolve(people.database, problem)
        people.settle(minute)
    assert people.pager == [("resolve", 0)]
    people.mismatches(4, "again")
    people.settle(4)
    assert people.words[-1] == "REGRESSED critical"


def test_users_text_stays_text(people, webhook):
    people.service = "<!channel> <https://evil.example|*x*> & " + "é" * 5000
    people.mismatches(0, "a", detail="é" * 5000)
    people.settle(0)
    slack, event = webhook.bodies
    title, description, links = slack["blocks"]
    assert "&lt;!channel&gt;" in slack["text"]
    for block, limit in ((title, 150), (description, 3000)):
        assert (block["text"]["type"], len(block["text"]["text"])) == ("plain_text", limit)
    assert f"<https://watch.example/problems/{people.ids()[0]}|Problem>" in str(links)
    assert "channel" not in str(links)
    assert (len(event["payload"]["summary"]), event["payload"]["severity"]) == (1024, "critical")


def test_a_processor_that_is_behind_does_not_close_what_another_has_opened(people, monkeypatch):
    monkeypatch.setattr(people.database, "embedded", False)
    people.restart(beside=True)
    ahead, behind = people.notifiers
    people.mismatches(0, "a")
    people.run(0)
    people.mismatches(0.02, "b", cause="tail_kept")
    for people.minute in (0.03, 0.08):
        ahead.wake()
        ahead.couriers[1].run()
    behind.couriers[1].run()
    people.settle(1)
    assert people.pager == [("trigger", 0), ("trigger", 1)]
    assert people.words == ["NEW critical"] * 2


def test_an_alert_that_came_with_a_backup_is_closed(people):
    """The first notifier is a server that was already running, and hears of nothing until then."""
    people.run(0)
    people.restart(beside=True)
    running = people.notifiers.pop()
    people.mismatches(1, "a")
    people.settle(1)
    people.minute, people.notifiers = 2, [running]
    actions.resolve(people.database, *people.ids())
    people.settle(3)
    assert people.pager == [("trigger", 0), ("resolve", 0)]
