"""`grafana export` and `grafana push`."""

import copy
import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from prefixwatch.alerts.rules import RULES
from prefixwatch.cli import main
from tests.support.grafana.alerting import read_provisioning
from tests.support.grafana.server import TOKEN, MockGrafana

SECRETS = {
    "PREFIXWATCH_WEBHOOK": "https://pager.example/hunter1",
    "PREFIXWATCH_SLACK": "https://slack.example/hunter2",
    "PREFIXWATCH_PAGERDUTY_KEY": "hunter3",
    "PREFIXWATCH_DATASOURCE_PASSWORD": "hunter$4",
}
CLICKHOUSE = ("--datasource-url", "http://grafana@clickhouse:8123")


def grafana(*arguments, code=0, **env):
    env = dict.fromkeys(SECRETS) | {"PREFIXWATCH_GRAFANA_TOKEN": TOKEN} | env
    result = CliRunner().invoke(main, ["grafana", *map(str, arguments)], env=env)
    assert result.exit_code == code, result.output
    assert "hunter" not in result.output
    return result.output


def contents(folder):
    return {str(p.relative_to(folder)): p.read_text() for p in folder.rglob("*") if p.is_file()}


def actions(output):
    return {line.split()[0] for line in output.splitlines()}


@pytest.fixture
def mock():
    mock = MockGrafana()
    with mock.serve() as url:
        mock.push = lambda *arguments, **options: grafana(
            "push", "--url", url, *arguments, **options
        )
        yield mock


def test_the_committed_files_are_current(tmp_path):
    grafana("export", tmp_path, *CLICKHOUSE, "--notify", "webhook")
    committed = contents(Path(__file__).parents[2] / "deploy" / "grafana")
    stale = {name for name, _ in committed.items() ^ contents(tmp_path).items()}
    assert not stale, "run `make grafana`"


def test_files_hold_no_secret_and_say_what_push_says(tmp_path, mock):
    (tmp_path / "alerting").mkdir()
    (tmp_path / "alerting" / "mine.yml").write_text("mine")
    grafana("export", tmp_path, *CLICKHOUSE, **SECRETS)
    mock.push(*CLICKHOUSE, **SECRETS)
    files = contents(tmp_path)
    assert "hunter" not in json.dumps(files)
    assert files["alerting/mine.yml"] == "mine"

    [datasource] = read_provisioning(tmp_path, "datasources", SECRETS)["datasources"]
    assert datasource == mock.datasources["prefixwatch"]
    alerting = read_provisioning(tmp_path, "alerting", SECRETS)
    assert "policies" not in alerting
    points = {
        receiver["uid"]: receiver | {"name": point["name"]}
        for point in alerting["contactPoints"]
        for receiver in point["receivers"]
    }
    assert points == mock.points
    paging = {point["name"] for point in points.values() if point["type"] == "pagerduty"}
    assert paging == {"prefixwatch-pager", "prefixwatch-outages"}
    [provider] = read_provisioning(tmp_path, "dashboards", {})["providers"]
    dashboards = tmp_path / Path(provider["options"]["path"]).relative_to(
        "/etc/grafana/provisioning"
    )
    assert {path.stem for path in dashboards.iterdir()} == set(mock.dashboards)


def test_export_leaves_a_datasource_and_routing_of_the_users_own(tmp_path):
    assert "your notification policy" in grafana("export", tmp_path, "--datasource-uid", "mine")
    assert not (tmp_path / "datasources").exists()
    alerting = read_provisioning(tmp_path, "alerting", {})
    rules = [rule for group in alerting["groups"] for rule in group["rules"]]
    assert (alerting["contactPoints"], len(rules)) == ([], len(RULES) - 1)  # no CriticalProblem
    assert not any("notification_settings" in rule for rule in rules)
    assert {query["datasourceUid"] for rule in rules for query in rule["data"]} == {
        "mine",
        "__expr__",
    }


def test_all_that_is_pushed_is_valid_and_a_broken_rule_is_not(mock, grafana_schemas):
    mock.push(*CLICKHOUSE, **SECRETS)
    for group in mock.groups.values():
        assert grafana_schemas.rule_group(group) == []
    for point in mock.points.values():
        assert grafana_schemas.errors("alerting", "ContactPoint", point) == []
    for dashboard in mock.dashboards.values():
        assert grafana_schemas.dashboard(dashboard) == []
    for fault in ({"noDataState": "Ok"}, {"condition": "Z"}, {"uid": "x" * 41}, {"lables": {}}):
        broken = copy.deepcopy(group)
        broken["rules"][0] |= fault
        assert grafana_schemas.rule_group(broken)


def test_push_is_idempotent_and_a_dry_run_writes_nothing(mock):
    assert actions(mock.push(*CLICKHOUSE, "--dry-run", **SECRETS)) == {"create", "Dry"}
    assert mock.writes == []
    assert actions(mock.push(*CLICKHOUSE, **SECRETS)) == {"create"}
    state = mock.state
    assert actions(mock.push(*CLICKHOUSE, **SECRETS)) == {"unchanged", "resend"}
    mock.writes.clear()
    assert actions(mock.push()) == {"unchanged"}
    assert (mock.state, mock.writes) == (state, [])


def test_push_keeps_what_is_the_users(mock):
    mock.datasources["mine"] = {"uid": "mine", "type": "grafana-clickhouse-datasource"}
    mock.points["team"] = {"uid": "team", "name": "team", "type": "email", "settings": {}}
    options = ("--datasource-uid", "mine")
    mock.push(*options, "--contact-point", "team")
    rules = mock.groups["prefixwatch", "prefixwatch-1m"]["rules"]
    rules.append(copy.deepcopy(rules[0]) | {"uid": "own-rule"})
    rules[0]["isPaused"] = True
    mock.writes.clear()

    assert "update    rules prefixwatch-1m" in mock.push(*options, "--waste-per-hour", "75")
    assert mock.writes == [("PUT", "folder", "prefixwatch", "rule-groups", "prefixwatch-1m")]
    rules = mock.groups["prefixwatch", "prefixwatch-1m"]["rules"]
    assert (rules[0]["isPaused"], rules[-1]["uid"]) == (True, "own-rule")
    assert {rule["notification_settings"]["receiver"] for rule in rules} == {"team"}
    assert "value > 75" in json.dumps(rules)


def test_a_push_over_an_earlier_release_cuts_off_no_contact(mock):
    uid, name = "prefixwatch-pages-pagerduty", "prefixwatch-pages"
    mock.points[uid] = {
        "uid": uid,
        "name": name,
        "type": "pagerduty",
        "settings": {},
    }
    assert "Set PREFIXWATCH_PAGERDUTY_KEY" in mock.push(*CLICKHOUSE, code=2)
    assert mock.writes == []
    mock.push(*CLICKHOUSE, PREFIXWATCH_PAGERDUTY_KEY="hunter3")
    assert actions(mock.push(*CLICKHOUSE)) == {"unchanged"}


def test_problems_are_named_before_anything_is_written(mock, tmp_path):
    assert "--datasource-url" in mock.push(code=2)
    assert "no contact point" in mock.push(*CLICKHOUSE, "--contact-point", "nobody", code=2)
    for token in ("wrong", None):
        assert "PREFIXWATCH_GRAFANA_TOKEN" in mock.push(code=2, PREFIXWATCH_GRAFANA_TOKEN=token)
    assert "--slack should be a URL" in mock.push("--slack", "hunter", code=2)
    assert "letters" in mock.push("--database", "a; DROP", code=2)
    with_password = ("--datasource-url", "http://me:hunter@clickhouse")
    assert "PREFIXWATCH_DATASOURCE_PASSWORD" in grafana("export", tmp_path, *with_password, code=2)
    assert mock.writes == []
    mock.refusal = 400, f"bad url {SECRETS['PREFIXWATCH_SLACK']}"
    assert "400: bad url [secret]" in mock.push(*CLICKHOUSE, code=2, **SECRETS)


def test_people_are_routed_problems_and_incidents_fire_without_them(tmp_path):
    grafana("export", tmp_path, "--datasource-uid", "mine", "--notify", "pagerduty")
    groups = read_provisioning(tmp_path, "alerting", SECRETS)["groups"]
    routes = {r["title"]: r.get("notification_settings") for g in groups for r in g["rules"]}
    assert routes["CriticalProblem"]["group_wait"] == "5s"
    assert routes["PrefixBindingMismatch"]["group_wait"] == "300d"
    assert routes["PipelineSilent"]["receiver"] == "prefixwatch-outages"
