"""Every query that `grafana export` writes, run as the ClickHouse user that is shipped for it."""

import json
from contextlib import closing
from datetime import UTC, datetime, timedelta
from xml.etree import ElementTree

import clickhouse_connect
import pytest
import yaml
from clickhouse_connect.driver.exceptions import DatabaseError

from prefixwatch.processors.pipeline.processor import Pipeline
from tests.support.cli import cli
from tests.support.fleet import ROOT
from tests.support.grafana.macros import expand
from tests.support.incidents import edited_system
from tests.support.server import feed

OWNER = """<default>
  <password/><profile>default</profile><access_management>1</access_management>
</default>"""


@pytest.fixture
def as_grafana(storage, simulator, tmp_path, monkeypatch):
    with storage.open_for_processing() as database, Pipeline(database) as pipeline:
        feed(pipeline, edited_system(simulator))
    users = ElementTree.parse(ROOT / "deploy/clickhouse/grafana-user.xml")
    profile = users.find("profiles/grafana")
    # The plugin sends this setting with each query. chDB cannot load the constraint that lets it.
    assert profile.find("constraints/max_execution_time/changeable_in_readonly") is not None
    profile.remove(profile.find("constraints"))
    users.find("profiles").append(ElementTree.Element("default"))
    users.find("users").append(ElementTree.fromstring(OWNER))
    users.write(tmp_path / "users.xml")
    (config := tmp_path / "config.xml").write_text(
        f"<clickhouse><users_config>{tmp_path}/users.xml</users_config>"
        "<access_control_improvements><allow_impersonate_user>1</allow_impersonate_user>"
        "</access_control_improvements></clickhouse>"
    )
    monkeypatch.setenv("PREFIXWATCH_DATASOURCE_PASSWORD", "unused")
    options = {"config-file": str(config), "format_schema_path": str(storage.folder / "schemas")}
    path = str(storage.folder / "clickhouse")
    client = clickhouse_connect.get_client(interface="chdb", path=path, chdb_options=options)
    with closing(client):
        client.command("EXECUTE AS grafana")
        yield client


def queries(node):
    if isinstance(node, dict):
        if isinstance(node.get("rawSql"), str):
            yield node["rawSql"]
        if node.get("type") == "query" and isinstance(node.get("query"), str):
            yield node["query"]
        node = list(node.values())
    if isinstance(node, list):
        for item in node:
            yield from queries(item)


def test_the_shipped_user_can_run_every_query_and_nothing_else(as_grafana, tmp_path):
    cli("grafana", "export", folder := tmp_path / "provisioning")
    rules = yaml.safe_load((folder / "alerting/prefixwatch.yaml").read_text())
    work = [(sql, None) for sql in queries(rules)]
    assert len(work) == 2 * sum(len(group["rules"]) for group in rules["groups"])
    for path in folder.glob("dashboards/*/*.json"):
        board = json.loads(path.read_text())
        listed = board.get("templating", {}).get("list", [])
        variables = {variable["name"]: variable.get("allValue") or "" for variable in listed}
        work += [(sql, variables) for sql in queries(board)]
    assert sum(variables is not None for _, variables in work) > 20

    now = datetime.now(UTC)
    for sql, variables in work:
        as_grafana.query(expand(sql, now - timedelta(hours=1), now, variables))

    assert as_grafana.query("SELECT count() FROM prefixwatch.mismatches").result_rows == [(1,)]
    for forbidden in ("TRUNCATE TABLE prefixwatch.exchanges", "SELECT * FROM system.users"):
        with pytest.raises(DatabaseError, match=r"READONLY|ACCESS_DENIED"):
            as_grafana.command(forbidden)
