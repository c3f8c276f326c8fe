"""The files of deploy/, as their own tools read them. No container is run."""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from base64 import b64decode
from xml.etree import ElementTree

import click
import pytest
import yaml

from prefixwatch.alerts.grafana.rule_groups import NEVER
from prefixwatch.cli import main
from prefixwatch.core.exchange import SCOPE
from prefixwatch.core.server.kafka_defaults import DEFAULT_TOPIC
from tests.support.cli import cli
from tests.support.fleet import ROOT, Service, environment
from tests.support.grafana.alerting import read_provisioning
from tests.support.kafka.broker import free_port
from tests.support.programs import need
from tests.support.server import eventually, get

DEPLOY = ROOT / "deploy"
WEBHOOK = "https://alerts.example.com/hook?key=a$b#c"
SLACK, PAGERDUTY = "https://hooks.slack.com/services/T0/B0/fake", "0123456789abcdef" * 2
SECRETS = ("TOKEN", "ADMIN_TOKEN", "PAGERDUTY_KEY")
"""Variables that have no option."""


def output(*command):
    result = subprocess.run(command, env=environment(), capture_output=True, text=True)
    if result.returncode:
        raise RuntimeError(result.stderr)
    return result.stdout


def compose(folder):
    plugin = (
        shutil.which("docker") and subprocess.run(["docker", "compose", "version"]).returncode == 0
    )
    program = ["docker", "compose"] if plugin else ["docker-compose"]
    need(program[0])
    command = [*program, "-f", folder / "compose.yaml", "--profile", "demo", "--profile", "doctor"]
    return json.loads(output(*command, "config", "--format", "json"))["services"]


def assert_understood(arguments, variables):
    command = main.get_command(click.Context(main), arguments[0])
    command.make_context(arguments[0], arguments[1:])
    known = {parameter.envvar for parameter in command.params}
    assert set(variables) <= known | {f"PREFIXWATCH_{name}" for name in (*SECRETS, "ENDPOINT")}


@pytest.fixture
def deploy(tmp_path):
    return shutil.copytree(DEPLOY, tmp_path / "deploy", ignore=shutil.ignore_patterns(".env"))


def test_compose_has_no_default_secret_and_init_makes_them_once(deploy):
    with pytest.raises(RuntimeError, match=r"run deploy/init\.sh"):
        compose(deploy)
    output(deploy / "init.sh", WEBHOOK)
    written = (deploy / ".env").read_text()
    output(deploy / "init.sh")
    assert (deploy / ".env").read_text() == written
    assert (deploy / ".env").stat().st_mode & 0o077 == 0
    assert len({line.partition("=")[2] for line in written.splitlines()}) == 6


def settings_in(deploy):
    return dict(line.split("=", 1) for line in (deploy / ".env").read_text().splitlines())


def test_init_upgrades_an_earlier_file_and_takes_contacts_later(deploy):
    earlier = "PREFIXWATCH_TOKEN=old\nBIND_ADDRESS=0.0.0.0\n"
    (deploy / ".env").write_text(f"{earlier}PREFIXWATCH_WEBHOOK='http://alerts.invalid/'\n")
    assert "reach nobody" in output(deploy / "init.sh")
    before = settings_in(deploy)
    assert (deploy / ".env").read_text().startswith(earlier)
    assert (len(before["PREFIXWATCH_ADMIN_TOKEN"]), "PREFIXWATCH_WEBHOOK" in before) == (48, False)
    output(deploy / "init.sh", "https://first.example.com/", SLACK)
    output(deploy / "init.sh", WEBHOOK)
    contacts = {"PREFIXWATCH_WEBHOOK": f"'{WEBHOOK}'", "PREFIXWATCH_SLACK": f"'{SLACK}'"}
    assert settings_in(deploy) == before | contacts


@pytest.mark.parametrize(
    ("contacts", "message"),
    [
        ([WEBHOOK, "https://second.example.com/"], "which takes one"),
        (["https://events.pagerduty.com/v2/enqueue"], "integration key"),
        (["alerts.example.com"], "http:// or https://"),
        (["https://a.example.com/'"], "percent-encode"),
        (["https://a.example.com/\nBIND_ADDRESS=0.0.0.0"], "percent-encode"),
    ],
)
def test_init_refuses_what_it_cannot_use(deploy, contacts, message):
    with pytest.raises(RuntimeError, match=message):
        output(deploy / "init.sh", *contacts)
    assert not (deploy / ".env").exists()


def variables(service):
    """As its container gets them. Compose prints each $ doubled."""
    return {name: value.replace("$$", "$") for name, value in service["environment"].items()}


def provisioned(services, folder, section):
    """What Grafana reads, once `provision` has run. Nothing is sent to any contact."""
    command = [
        part.replace("/provisioning", str(folder)) for part in services["provision"]["command"]
    ]
    cli(*command, **variables(services["provision"]))
    given = {name: value for name, value in variables(services["grafana"]).items() if value}
    return read_provisioning(folder, section, given)


@pytest.mark.parametrize(
    ("arguments", "by_hand", "expected"),
    [
        ([SLACK], "", {"slack": SLACK}),
        ([PAGERDUTY], "", {"pagerduty": PAGERDUTY}),
        (
            [WEBHOOK, PAGERDUTY, SLACK],
            "",
            {"webhook": WEBHOOK, "slack": SLACK, "pagerduty": PAGERDUTY},
        ),
        ([], f"PREFIXWATCH_WEBHOOK='{SLACK}'", {"slack": SLACK}),
    ],
)
def test_compose_pages_the_contacts_that_are_set(deploy, tmp_path, arguments, by_hand, expected):
    output(deploy / "init.sh", *arguments)
    (deploy / ".env").write_text((deploy / ".env").read_text() + by_hand)
    alerting = provisioned(compose(deploy), tmp_path / "provisioning", "alerting")
    paged = {
        rule["notification_settings"]["receiver"]
        for group in alerting["groups"]
        for rule in group["rules"]
        if rule["title"] in ("PrefixBindingMismatch", "Problem", "CriticalProblem")
        and rule.get("notification_settings", {}).get("group_wait", NEVER) != NEVER
    }
    assert expected == {
        receiver["type"]: receiver["settings"].get("integrationKey", receiver["settings"]["url"])
        for point in alerting["contactPoints"]
        if point["name"] in paged
        for receiver in point["receivers"]
    }


def test_clickhouse_keeps_none_of_its_busy_logs_for_ever(deploy):
    output(deploy / "init.sh")
    mounts = compose(deploy)["clickhouse"]["volumes"]
    configs = [ElementTree.parse(m["source"]) for m in mounts if "/config.d/" in m["target"]]
    for name in ("query", "trace", "text", "part", "metric", "asynchronous_metric"):
        logs = [log for config in configs for log in config.findall(f"{name}_log")]
        assert any(log.get("remove") or log.findtext("ttl") for log in logs), name


def test_a_failed_query_raises_no_critical_alert_in_grafana():
    """With `Error`, Grafana raises an alert that has the rule's own severity and contact."""
    shipped = yaml.safe_load((DEPLOY / "grafana/alerting/prefixwatch.yaml").read_text())
    rules = [rule for group in shipped["groups"] for rule in group["rules"]]
    may_page = [rule for rule in rules if rule["labels"].get("severity") != "warning"]
    assert {rule["execErrState"] for rule in may_page} == {"KeepLast"}


def test_the_manual_gives_the_setting_that_a_read_only_user_needs():
    [setting] = ElementTree.parse(DEPLOY / "clickhouse/grafana-user.xml").find(".//constraints")
    assert f"{setting.tag} CHANGEABLE_IN_READONLY" in (ROOT / "docs/grafana.md").read_text()


def test_the_compose_stack_fits_together(deploy, tmp_path):
    output(deploy / "init.sh", WEBHOOK)
    services = compose(deploy)
    for service in services.values():
        assert "build" in service or service["image"][-1].isdigit()
        assert "build" in service or service["healthcheck"]["test"]
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", []))
        mounts = [m["source"] for m in service.get("volumes", []) if m["type"] == "bind"]
        assert all((deploy / source).exists() for source in mounts)
    for name in ("collect", "process"):
        assert_understood(services[name]["command"], services[name]["environment"])

    assert_understood(["doctor"], services["doctor"]["environment"])
    assert "PREFIXWATCH_ADMIN_TOKEN" not in services["demo"]["environment"]

    grafana, clickhouse = (services[name]["environment"] for name in ("grafana", "clickhouse"))
    [written] = services["provision"]["volumes"]
    mounts = {mount["target"]: mount["source"] for mount in services["grafana"]["volumes"]}
    assert mounts["/etc/grafana/provisioning"] == written["source"]
    [source] = provisioned(services, tmp_path / "provisioning", "datasources")["datasources"]
    assert source["jsonData"]["host"] in services
    users = ElementTree.parse(deploy / "clickhouse/grafana-user.xml")
    variable = users.find(f"users/{source['jsonData']['username']}/password").get("from_env")
    assert source["secureJsonData"]["password"] == grafana[variable]
    assert grafana[variable] == clickhouse[variable] != clickhouse["CLICKHOUSE_PASSWORD"]


def test_the_kubernetes_base_builds():
    need("kubectl")
    built = yaml.safe_load_all(output("kubectl", "kustomize", DEPLOY / "kubernetes"))
    objects = {(each["kind"], each["metadata"]["name"]): each for each in built}
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    for name in ("collect", "process"):
        pod = objects["Deployment", f"prefixwatch-{name}"]["spec"]["template"]
        service = objects["Service", f"prefixwatch-{name}"]
        assert service["spec"]["selector"] == pod["metadata"]["labels"]
        [container] = pod["spec"]["containers"]
        assert container["image"] == f"prefixwatch:{version}"
        settings = objects["ConfigMap", container["envFrom"][0]["configMapRef"]["name"]]
        assert_understood(container["args"], settings["data"])


def test_the_documented_overlay_pages_someone(deploy, tmp_path, monkeypatch):
    need("kubectl")
    section = (ROOT / "docs/fleet.md").read_text().partition("## Kubernetes")[2]
    overlay, secrets = re.findall(r"(?s)```\w+\n(.*?)```", section)[:2]
    (folder := tmp_path / "overlay").mkdir()
    (folder / "kustomization.yaml").write_text(overlay.replace("../prefixwatch/", "../"))
    (folder / "secrets.env").write_text(secrets)
    built = list(yaml.safe_load_all(output("kubectl", "kustomize", folder)))
    data = {each["metadata"]["name"]: each for each in built if "data" in each}
    [process] = [
        e for e in built if e["kind"] == "Deployment" and "process" in e["metadata"]["name"]
    ]
    [container] = process["spec"]["template"]["spec"]["containers"]
    plain, secret = (data[ref["name"]]["data"] for e in container["envFrom"] for ref in e.values())
    given = plain | {name: b64decode(value).decode() for name, value in secret.items()}
    assert_understood(container["args"], given)

    started = {}
    monkeypatch.setattr("prefixwatch.cli.process.serve", lambda _, **rest: started.update(rest))
    cli(*container["args"], **given)
    assert started["alerting"].contacts.keys() == {"slack", "pagerduty"}
    assert started["alerting"].public_url
    assert given["PREFIXWATCH_ADMIN_TOKEN"] != given["PREFIXWATCH_TOKEN"]


def test_the_image_is_given_all_that_the_package_needs():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    needed = {*project["tool"]["setuptools"]["package-dir"].values(), project["project"]["readme"]}
    lines = (DEPLOY / "Dockerfile.dockerignore").read_text().splitlines()
    assert needed <= {line[1:] for line in lines if line.startswith("!")}


def test_the_image_is_checked_where_it_listens_and_stores_in_its_volume(tmp_path):
    volume, default = tmp_path / "volume", tmp_path / "prefixwatch/data"
    link = rf"XDG_DATA_HOME=(\S+)\n.* ln -s /data \1/{default.relative_to(tmp_path)}\n"
    assert re.search(link, (DEPLOY / "Dockerfile").read_text())
    volume.mkdir()
    default.parent.mkdir()
    default.symlink_to(volume)
    nowhere = f"127.0.0.1:{free_port()}"
    env = environment() | {"XDG_DATA_HOME": str(tmp_path)}
    env |= {"PREFIXWATCH_LISTEN": nowhere, "http_proxy": f"http://{nowhere}"}

    def check(pid, **more):
        command = [sys.executable, DEPLOY / "healthcheck.py", str(pid)]
        return subprocess.run(command, env=env | more, capture_output=True).returncode

    with Service(tmp_path / "log", env, "serve") as serve:
        assert check(serve.ready().process.pid) == 0
        assert check(os.getpid(), PREFIXWATCH_LISTEN=serve.url.removeprefix("http://")) == 0
        assert check(os.getpid()) == 1
        assert any(volume.iterdir())


def test_the_collector_config_names_our_scope_and_topic():
    config = yaml.safe_load((DEPLOY / "otel-collector.yaml").read_text())
    [pipeline] = config["service"]["pipelines"].values()
    [exporter], [processor, *_] = (
        [config[k][n] for n in pipeline[k]] for k in ("exporters", "processors")
    )
    assert exporter["traces"] == {"topic": DEFAULT_TOPIC, "encoding": "otlp_proto"}
    assert processor["traces"]["span"] == [f'instrumentation_scope.name != "{SCOPE}"']


def test_the_demo_traffic_has_mismatches(server):
    env = environment() | {"PREFIXWATCH_ENDPOINT": server.url}
    with subprocess.Popen([sys.executable, DEPLOY / "demo_traffic.py"], env=env) as process:
        try:
            eventually(lambda: get(f"{server.url}/api/mismatches").json()["mismatches"], 120)
        finally:
            process.terminate()
