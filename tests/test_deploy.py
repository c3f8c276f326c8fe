"""The files of deploy/, as their own tools read them. No container is run."""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from xml.etree import ElementTree

import click
import pytest
import yaml

from prefixwatch.cli import main
from prefixwatch.core.exchange import SCOPE
from prefixwatch.core.server.kafka_defaults import DEFAULT_TOPIC
from tests.support.fleet import ROOT, Service, environment
from tests.support.kafka.broker import free_port
from tests.support.programs import need
from tests.support.server import eventually, get

DEPLOY = ROOT / "deploy"
WEBHOOK = "https://alerts.example.com/hook?key=a$b#c"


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
    command = [*program, "-f", folder / "compose.yaml", "--profile", "demo"]
    return json.loads(output(*command, "config", "--format", "json"))["services"]


def assert_understood(arguments, variables):
    command = main.get_command(click.Context(main), arguments[0])
    command.make_context(arguments[0], arguments[1:])
    known = {parameter.envvar for parameter in command.params}
    assert set(variables) <= known | {"PREFIXWATCH_TOKEN", "PREFIXWATCH_ENDPOINT"}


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
    assert len({line.partition("=")[2] for line in written.splitlines()}) == 5


def test_the_compose_stack_fits_together(deploy):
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

    grafana, clickhouse = (services[name]["environment"] for name in ("grafana", "clickhouse"))
    assert grafana["PREFIXWATCH_WEBHOOK"] == WEBHOOK.replace("$", "$$")
    provisioning = "".join(file.read_text() for file in deploy.glob("grafana/*/*.yaml"))
    assert set(re.findall(r"\$\{?(PREFIXWATCH_\w+)", provisioning)) <= grafana.keys()
    [source] = yaml.safe_load(next(deploy.glob("grafana/datasources/*")).read_text())["datasources"]
    assert source["jsonData"]["host"] in services
    users = ElementTree.parse(deploy / "clickhouse/grafana-user.xml")
    variable = users.find(f"users/{source['jsonData']['username']}/password").get("from_env")
    assert source["secureJsonData"]["password"] == f"${variable}"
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
    [exporter], [processor] = (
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
