"""Each rule as it is exported, stepped through time under Grafana's evaluation."""

import itertools
from datetime import UTC, datetime, timedelta

import pytest
from click.testing import CliRunner

from prefixwatch.alerts.grafana.contact_points import VARIABLES
from prefixwatch.alerts.rules import RULES
from prefixwatch.cli import main
from prefixwatch.processors.pipeline.processor import Pipeline
from prefixwatch.processors.queries import actions
from prefixwatch.sources.storage import Storage
from tests.support.grafana.alerting import EXTERNAL_URL, AlertRule, read_provisioning
from tests.support.history import History
from tests.support.incidents import edited_system
from tests.support.server import feed

SERVICE = 'it\'s a \\ {{ .x }} $__toTime "shop"'
PAGE = "PrefixBindingMismatch"
DAY = 24 * 60

_epochs = itertools.count(1)


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    with Storage(tmp_path_factory.mktemp("data"), database="other").open_for_processing() as found:
        yield found


@pytest.fixture(scope="module")
def provisioning(tmp_path_factory):
    folder = tmp_path_factory.mktemp("grafana")
    arguments = ["grafana", "export", str(folder), "--database", "other"]
    arguments += [word for kind in VARIABLES for word in ("--notify", kind)]
    assert CliRunner().invoke(main, arguments).exit_code == 0
    return read_provisioning(folder, "alerting", dict.fromkeys(VARIABLES.values(), "secret"))


@pytest.fixture
def history(database):
    """Tests share the database, and are too far apart in time to see each other's rows."""
    today = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    return History(database, today + timedelta(days=20 * next(_epochs)), SERVICE)


@pytest.fixture
def watch(database, provisioning, history):
    class Watched(AlertRule):
        def states(self, *minutes):
            return [self.evaluate(history.at(minute)) for minute in minutes]

        @property
        def summaries(self):
            return [
                alert["annotations"]["summary"] for sent in self.notifications for alert in sent
            ]

    return lambda title: Watched(database, provisioning, title)


def test_one_mismatch_fires_at_once_and_resolves(watch, history):
    rule = watch(PAGE)
    history.mismatches(1, "a", detail="line 2", wasted_usd=1.226)
    assert rule.states(0, 1, 60, 62) == ["Normal", "Alerting", "Alerting", "Normal"]
    [[alert]] = rule.notifications
    labels, texts = alert["labels"], alert["annotations"]
    assert (labels["service"], labels["version"], labels["place"]) == (SERVICE, "2", "system")
    assert labels["severity"] == "critical"
    assert texts["summary"] == f"{SERVICE} 2: system_rerendered at system.0"
    for part in ("prefix_binding_mismatch", "(line 2)", "Fix: Undo it.", "$1.23"):
        assert part in texts["description"]
    assert texts["incident_url"].endswith(f"var-incident={labels['incident']}")
    assert texts["runbook_url"].startswith(f"{EXTERNAL_URL}d/prefixwatch-runbooks")


def test_repeats_keep_it_firing_and_only_a_new_incident_pages(watch, history):
    rule = watch(PAGE)
    history.mismatches(0, "a")
    history.mismatches(10, "b")
    for minute in (20, 50, 100, 150):
        history.mismatches(minute, "a", first_changed="system.1")
    history.mismatches(160, "b")
    history.mismatches(170, "c")
    assert set(rule.states(0, 10, 20, 50)) == {"Alerting"}
    assert len(rule.notifications) == 2
    assert {(alert["value"], alert["annotations"]["wasted_usd"]) for alert in rule.firing} == {
        (4, "1.0000")
    }
    assert set(rule.states(75, 76, 100, 150, 160, 169)) == {"Alerting"}
    assert len(rule.notifications) == 2
    rule.states(170)
    assert len(rule.notifications) == 3


def test_a_mismatch_that_arrives_hours_late_fires(watch, history):
    history.mismatches(0, "a", time=history.stamp(-180), wasted_usd=None)
    rule = watch(PAGE)
    assert rule.states(0) == ["Alerting"]
    assert "cache waste unpriced" in rule.firing[0]["annotations"]["description"]


def test_an_imported_incident_pages_only_when_it_happens_live(watch, history):
    history.mismatches(0, "a", tags=["backfill"])
    history.mismatches(1, "a")
    assert watch(PAGE).states(0, 1) == ["Normal", "Alerting"]


def test_ten_thousand_conversations_are_a_few_notifications(watch, history):
    rule = watch(PAGE)
    for minute in range(10):
        names = range(minute * 1000, minute * 1000 + 1000)
        history.mismatches(minute, *names, first_changed=f"messages.{minute}.content.0")
    history.mismatches(30, *range(0, 10_000, 2), first_changed="messages.0.content.0")
    rule.states(0, 3, 5, 9, 10)
    assert len(rule.notifications) == 3
    last = rule.notifications[-1]
    assert max(alert["value"] for alert in last) == 10_000
    assert len(last) <= 200
    assert rule.states(30, 65, 75, 91) == ["Alerting"] * 3 + ["Normal"]
    assert len(rule.notifications) == 3


def test_a_cause_filled_in_later_shows_without_a_new_page(database, watch, simulator):
    *producers, failing = edited_system(simulator, service=SERVICE)
    rule = watch(PAGE)
    with Pipeline(database) as pipeline:
        feed(pipeline, [failing])
        rule.evaluate(datetime.now(UTC))
        assert rule.summaries == [f"{SERVICE} 2: producer_unseen"]
        feed(pipeline, producers, [failing])
    rule.evaluate(datetime.now(UTC) + timedelta(minutes=6))
    [alert] = rule.firing
    assert (len(rule.notifications), alert["value"]) == (1, 1)
    texts = alert["annotations"]
    assert (texts["cause"], texts["first_changed"]) == ("system_rerendered", "system")
    assert "Freeze `system`" in texts["fix"]


def test_an_inferred_incident_pages_once_the_api_reports_it(watch, history):
    page, inferred = watch(PAGE), watch("UnreportedMismatch")
    history.mismatches(1, "a", outcome="unreported")
    history.mismatches(30, "a", outcome="rejected")
    assert inferred.states(0, 1, 62) == ["Normal", "Alerting", "Normal"]
    assert page.states(1, 30) == ["Normal", "Alerting"]
    assert inferred.notifications[0][0]["labels"]["severity"] == "warning"


def test_other_reasons(watch, history):
    rule, page = watch("OtherBindingMismatch"), watch(PAGE)
    for reason in ("model", "organization", "end_user", "future"):
        history.mismatches(1, reason, reason=f"{reason}_binding_mismatch", first_changed="")
    assert rule.states(0, 1, 62) == ["Normal", "Alerting", "Normal"]
    assert (len(rule.notifications), page.states(1)) == (4, ["Normal"])


def test_thinking_stripped(watch, history):
    rule = watch("ThinkingStripped")
    history.findings(0, "warning", {"kind": "latent_mismatch"})
    history.findings(
        1, "warning", *({"kind": "thinking_stripped", "key": 0, "name": n} for n in "ab")
    )
    assert rule.states(0, 1, 62) == ["Normal", "Alerting", "Normal"]
    assert [alert["value"] for [alert] in rule.notifications] == [1]


def test_unattributed_mismatches(watch, history):
    rule = watch("UnattributedMismatch")
    history.mismatches(0, "known")
    for cause in ("producer_unseen", "not_comparable", "unexplained"):
        history.mismatches(1, cause, cause=cause)
    assert rule.states(0, 1, 6, 62) == ["Normal", "Pending", "Alerting", "Normal"]
    assert len(rule.notifications) == 3


def test_cache_waste(watch, history):
    rule = watch("CacheWaste")
    history.findings(0, "cache_miss", {"cause": "ttl_expired", "wasted_usd": 4})
    history.findings(0, "cache_miss", {"wasted_usd": 99, "time": history.stamp(-90)})
    history.findings(0, "cache_miss", {"cause": "cheaper_model", "wasted_usd": 50})
    history.findings(
        1, "cache_miss", {"cause": "prefix_edited", "wasted_usd": 6.5}, {"wasted_usd": None}
    )
    assert rule.states(0, 1, 6, 61) == ["Normal", "Pending", "Alerting", "Normal"]
    [alert], resolved = rule.notifications
    assert "wasted $10.50" in alert["annotations"]["summary"]
    assert ("prefix_edited" in alert["annotations"]["description"], resolved) == (True, [])


def test_hit_rate_after_a_deploy(watch, history):
    rule = watch("HitRateFell")
    history.usage(-2 * DAY, version="1", requests=500, cache_read_tokens=90, input_tokens=10)
    history.usage(-60, version="2", requests=500, cache_read_tokens=80, input_tokens=20)
    history.usage(0, version="3", requests=99, cache_read_tokens=30, cache_write_5m_tokens=70)
    for minute in (5, DAY):
        history.usage(minute, version="3", requests=1)
    assert rule.states(0, 5, 20, DAY + 5) == ["Normal", "Pending", "Alerting", "Normal"]
    assert rule.summaries == [f"{SERVICE} 3: the cache hit rate fell to 30%"]
    assert "80% in version 2" in rule.notifications[0][0]["annotations"]["description"]


def test_reporting_off_is_one_notice(watch, history):
    rule = watch("ReportingOff")
    history.usage(-5, requests=9, without_beta=9, behavior_unset=9, model="claude-haiku-4-5")
    history.usage(0, requests=9)
    history.usage(5, requests=9, without_beta=2, behavior_unset=3)
    states = rule.states(0, 5, 65, 4 * DAY, 8 * DAY)
    assert states == ["Normal", "Pending", "Alerting", "Alerting", "Normal"]
    [[alert]] = rule.notifications
    assert "beta: 2; without prefix_mismatch_behavior: 3" in alert["annotations"]["description"]


def test_pipeline_silent(watch, history):
    rule = watch("PipelineSilent")
    history.heartbeats(0, 20)
    assert rule.states(1, 3, 6, 20) == ["Normal", "Pending", "Alerting", "Normal"]
    assert list(map(len, rule.notifications)) == [1, 0]


def test_traffic_stopped_only_where_it_never_pauses(watch, history):
    rule = watch("TrafficStopped")
    history.heartbeats(*range(-3 * DAY, -2 * DAY - 600, 10), *range(-DAY, 1, 10), 120, spans=5)
    history.heartbeats(40)
    assert rule.states(-DAY - 1, 20, 40, 45, 120) == [
        *("Normal", "Normal", "Pending", "Alerting", "Normal")
    ]
    assert f"since {history.stamp(0)[:19]} UTC" in rule.summaries[0]


def test_pipeline_lagging(watch, history):
    rule = watch("PipelineLagging")
    history.heartbeats(0, 12, lag_seconds=2)
    history.heartbeats(1, 6, lag_seconds=95.5)
    assert rule.states(0, 1, 6, 12) == ["Normal", "Pending", "Alerting", "Normal"]
    assert rule.summaries == ["prefixwatch is 95 s behind"]


def test_pipeline_dropping(watch, history):
    rule = watch("PipelineDropping")
    history.heartbeats(0, spans=5, refusals=1)
    history.heartbeats(1, dead_letters=2, analysis_errors=3, expired_records=9)
    report = {"time": history.stamp(1)[:19], "service": SERVICE}
    history.database.insert("drop_totals", [report | {"total": total} for total in (4, 7, 7)])
    assert rule.states(0, 1, 62) == ["Normal", "Alerting", "Normal"]
    lost = {alert["labels"]["loss"]: alert["value"] for [alert] in rule.notifications}
    assert lost == {
        "dead_letters": 2,
        "analysis_errors": 3,
        "dropped_spans": 7,
        "expired_records": 9,
    }


def test_low_disk_damage_and_failing_steps(watch, history):
    history.heartbeats(0, 10)
    history.heartbeats(1, 2, disk_low=True, disk_free_bytes=2**28, damaged_parts=2)
    history.heartbeats(3, 4, failing=["storing"])
    disk, damage, failing = map(watch, ("DiskLow", "DataDamaged", "ProcessingFailing"))
    for rule in (disk, damage):
        assert rule.states(0, 1, 10) == ["Normal", "Alerting", "Normal"]
    assert failing.states(2, 3, 4, 10) == ["Normal", "Pending", "Alerting", "Normal"]
    assert disk.summaries == ["prefixwatch's disk has only 256.00 MiB left"]


def test_a_contact_of_the_notifier_that_fails(watch, history):
    rule = watch("ContactFailing")
    for minute, error, state in ((0, "it answered 404", "Alerting"), (1, "", "Normal")):
        row = {"contact": "slack", "time": history.stamp(minute), "error": error}
        history.database.insert("contact_states", [row])
        assert rule.states(minute) == [state]


def test_a_failed_query_pages_nobody_and_a_lasting_failure_warns(watch, history, monkeypatch):
    history.mismatches(0, "a")
    page, failing = watch(PAGE), watch("RulesFailing")
    assert (page.states(0), failing.states(0)) == (["Alerting"], ["Normal"])
    with monkeypatch.context() as patch:
        patch.setattr(history.database, "connect", _refuse)
        assert page.states(1, 10) == ["Alerting"] * 2
        assert failing.states(1) == ["Pending"]
    assert (failing.states(2), failing.notifications) == (["Normal"], [])
    with monkeypatch.context() as patch:
        patch.setattr(history.database, "connect", _refuse)
        failing.states(3, 6)
    failing.states(20)
    [alert], resolved = failing.notifications
    assert (alert["labels"]["severity"], resolved, len(page.notifications)) == ("warning", [], 1)
    assert failing.summaries == ["Grafana cannot read prefixwatch's ClickHouse"]


def _refuse():
    raise ConnectionRefusedError


def test_people_hear_of_a_problem_once_and_of_its_end(database, watch, history):
    def heard(rule):
        return [
            [alert["labels"]["state"] for alert in sent if alert["labels"]["problem"] == problem]
            for sent in rule.notifications
            if not sent or sent[0]["labels"]["problem"] == problem
        ]

    history.service = "checkout"
    slack, pager = watch("Problem"), watch("CriticalProblem")
    history.mismatches(0, "staged", environment="staging")
    for minute in range(9):
        history.mismatches(minute, *(f"{minute} {n}" for n in range(6)), environment="prod")
    sql = "SELECT problem FROM problems WHERE service = 'checkout' AND environment = 'prod'"
    [(problem,)] = database.tuples(sql)
    for rule in (slack, pager):
        rule.states(0, 4, 9)
        assert heard(rule) == [["open"]]
    severities = [
        sorted(a["labels"]["severity"] for a in rule.firing if a["labels"]["service"] == "checkout")
        for rule in (slack, pager)
    ]
    assert severities == [["critical", "warning"], ["critical"]]
    history.mismatches(10, "refused", environment="prod", outcome="rejected")
    pager.states(10, 11, 12)
    history.deployed("2", environment="prod")
    actions.resolve(database, problem, "3")
    pager.states(13, 14, 15)
    history.mismatches(20, "again", environment="prod", version="3")
    pager.states(20)
    assert heard(pager) == [["open"], ["open", "open"], [], ["regressed"]]


def test_many_services_share_a_page_and_each_still_fires(watch, history):
    pager, incidents = watch("CriticalProblem"), watch(PAGE)
    pager.states(0)
    before = len(pager.notifications)
    for number in range(8):
        history.mismatches(
            1, f"many {number}", service=f"s{number}", environment="dev" * (number == 0)
        )
    assert (pager.states(1), incidents.states(1)) == (["Alerting"], ["Alerting"])
    assert [len(sent) for sent in pager.notifications[before:]] == [7]
    severities = sorted(alert["labels"]["severity"] for alert in incidents.firing)
    assert severities == ["critical"] * 7 + ["warning"]


def test_every_rule_is_stepped_through_here(request):
    source = request.path.read_text()
    assert [rule.name for rule in RULES if f'"{rule.name}"' not in source] == []
