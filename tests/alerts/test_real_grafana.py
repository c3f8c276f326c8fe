"""Starts the Compose stack and waits for its Grafana to call a webhook. It needs Docker."""

import os
import secrets
import subprocess
import threading
from pathlib import Path

import pytest
import requests

from prefixwatch.alerts.rules import RULES
from tests.support.incidents import edited_system
from tests.support.server import Webhook, eventually, post
from tests.support.spans import otlp

pytestmark = [
    pytest.mark.skipif(
        not os.environ.get("PREFIXWATCH_TEST_COMPOSE"), reason="PREFIXWATCH_TEST_COMPOSE is not set"
    ),
    pytest.mark.timeout(1800),
]

COMPOSE = Path(__file__).parents[2] / "deploy" / "compose.yaml"
SECRET = secrets.token_hex(16)
SECRET_NAMES = (
    "PREFIXWATCH_TOKEN",
    "CLICKHOUSE_PASSWORD",
    "PREFIXWATCH_DATASOURCE_PASSWORD",
    "GRAFANA_PASSWORD",
)


@pytest.fixture
def pager():
    """The webhook of a running stack. It listens on every address, for containers to reach it."""
    with Webhook("0.0.0.0") as webhook:
        threading.Thread(target=webhook.serve_forever, daemon=True).start()
        settings = dict.fromkeys(SECRET_NAMES, SECRET) | {
            "PREFIXWATCH_ADMIN_TOKEN": secrets.token_hex(16),
            "PREFIXWATCH_WEBHOOK": f"http://host.docker.internal:{webhook.server_port}/",
        }

        def compose(*arguments):
            command = ["docker", "compose", "-p", "prefixwatch-test", "-f", COMPOSE, *arguments]
            subprocess.run(command, env=os.environ | settings, check=True)

        try:
            compose("up", "--build", "--detach", "--wait")
            yield webhook
        finally:
            compose("logs", "--tail", "100")
            compose("down", "--volumes")
            webhook.shutdown()


def grafana(path):
    response = requests.get(f"http://127.0.0.1:3000/api{path}", auth=("admin", SECRET), timeout=30)
    response.raise_for_status()
    return response.json()


def evaluated_rules():
    groups = grafana("/prometheus/grafana/api/v1/rules")["data"]["groups"]
    rules = [rule for group in groups for rule in group["rules"]]
    return all(not rule["lastEvaluation"].startswith("0001") for rule in rules) and rules


def test_a_real_grafana_pages_for_one_mismatch(pager, simulator):
    service = "it's a \\ <shop>"
    spans = otlp(edited_system(simulator, service=service))
    assert post("http://127.0.0.1:4318", spans, Authorization=f"Bearer {SECRET}").status == 200

    def pages():
        return [a for a in pager.alerts if a["labels"]["alertname"] == "PrefixBindingMismatch"]

    [alert] = eventually(pages, 180)
    assert (alert["labels"]["service"], alert["labels"]["first_changed"]) == (service, "system")
    assert alert["annotations"]["summary"] == f"{service} 2: system_rerendered at system"
    assert alert["annotations"]["incident_url"].endswith(alert["labels"]["incident"])
    assert any(alert["annotations"]["fix"] in body["message"] for body in pager.bodies)

    rules = eventually(evaluated_rules, 360)
    assert {rule["name"] for rule in rules} == {rule.name for rule in RULES} - {"CriticalProblem"}
    assert [rule for rule in rules if rule["health"] == "error"] == []
    dashboards = (COMPOSE.parent / "grafana" / "dashboards").glob("*/*.json")
    found = grafana("/search?type=dash-db")
    assert {item["uid"] for item in found} == {path.stem for path in dashboards}
