"""Conversations that move between processes, which share only what they need to send spans."""

import pytest

from prefixwatch.simulator import Account, Simulator
from tests.hosts.conftest import ADMIN_TOKEN, OUTSIDE
from tests.support.server import eventually, serve_process

TURN = """
import prefixwatch, runpy
prefixwatch.instrument()
runpy.run_module("agent", run_name="__main__")
"""


@pytest.fixture
def silent_drops(site):
    """The API drops stale thinking and says nothing, so only the fingerprints can show an edit."""
    simulator = Simulator()
    simulator.accounts = dict.fromkeys(["sk-ant-a", "sk-ant-b"], Account("one", enforced=False))
    with simulator.serve() as url:
        site.env["ANTHROPIC_API_KEY"] = "sk-ant-a"
        site.env["ANTHROPIC_BASE_URL"] = url
        yield


def turn(site, **options):
    site.run("python", "-c", TURN, "history.json", **options)


def test_two_machines_with_two_api_keys_share_the_token(site, silent_drops):
    for name in "ab":
        turn(site, ANTHROPIC_API_KEY=f"sk-ant-{name}", XDG_STATE_HOME=site.folder / name)
    site.expect(1)


def test_one_machine_with_no_token_and_a_vendor_of_its_own(site, silent_drops, span_catcher):
    """As in the README's quick start, and then under OpenTelemetry's own launcher."""
    with serve_process(site.folder / "serve.log", "--data", site.folder / "db", env=OUTSIDE) as ran:
        site.serve = ran[1]
        site.env |= {
            "PREFIXWATCH_TOKEN": None,
            "PREFIXWATCH_ENDPOINT": None,
            "OTEL_EXPORTER_OTLP_ENDPOINT": span_catcher.url,
            "OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf",
            "OTEL_EXPORTER_OTLP_HEADERS": "authorization=Bearer%20vendor",
            "OTEL_TRACES_SAMPLER": "always_off",
            "OTEL_METRICS_EXPORTER": "none",
            "OTEL_LOGS_EXPORTER": "none",
        }
        program = ["python", "-m", "agent", "history.json"]
        site.run("prefixwatch", "run", "--endpoint", site.serve, "--", *program)
        site.run(
            *["opentelemetry-instrument", *program],
            ANTHROPIC_API_KEY="sk-ant-b",
            PREFIXWATCH_ENDPOINT=site.serve,
        )
        site.expect(1)
    assert not span_catcher.spans


def test_a_fleet_that_is_half_upgraded_warns_and_pages_nobody(site, api, webhook):
    site.env["TODAY"] = "2027-01-01"  # so the conversation is healthy
    tokens = {"PREFIXWATCH_TOKEN": site.token, "PREFIXWATCH_ADMIN_TOKEN": ADMIN_TOKEN}
    options = "--data", site.folder / "db", "--webhook", webhook.url
    with serve_process(site.folder / "serve.log", *options, env=OUTSIDE | tokens) as (_, url):
        site.serve = site.env["PREFIXWATCH_ENDPOINT"] = url
        for install in ["hosts-0.2.0", "hosts"] * 2:
            turn(site, install=install)
        # A real fault in another service shows that the alerts have been looked at since.
        faulty = {"TODAY": None, "ANTHROPIC_BASE_URL": api, "OTEL_SERVICE_NAME": "faulty"}
        site.run("prefixwatch", "run", "python", "-c", "import agent; agent.converse()", **faulty)
        eventually(lambda: webhook.alerts, 60)
        assert {x["kind"] for x in site.read("warnings")["warnings"]} == {"not_comparable"}
        assert site.found() == (4, {})
    assert {alert["labels"]["service"] for alert in webhook.alerts} == {"faulty"}
