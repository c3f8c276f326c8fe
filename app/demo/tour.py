"""Runs the agents, and prints what on call would then see."""

import os
from typing import Any

import click

import prefixwatch
from prefixwatch.alerts.settings import Alerting
from prefixwatch.demo.agents import DEPLOYS, run_deploy
from prefixwatch.demo.webhook import webhook
from prefixwatch.reporting.fetch import fetch_report
from prefixwatch.serving.server import run_server
from prefixwatch.simulator import Simulator
from prefixwatch.sources.source import Source
from prefixwatch.sources.storage import Storage
from prefixwatch.text.incidents import explanation
from prefixwatch.text.report import report_text


def tour(storage: Storage) -> None:
    os.environ["no_proxy"] = "*"
    notifications: list[dict[str, Any]] = []
    # Leaving the server finishes its analysis and sends the last notifications.
    with (
        webhook(notifications) as pager,
        run_server(storage, alerting=Alerting(webhook=pager)) as server,
    ):
        _run_agents(server.url)
    _show_findings(Source(storage), notifications)


def _run_agents(endpoint: str) -> None:
    _heading("Simulated traffic")
    os.environ["PREFIXWATCH_ENDPOINT"] = endpoint
    with Simulator().serve() as api_url:
        for deploy in DEPLOYS:
            click.echo(f"{deploy.service} {deploy.version} {deploy.story}")
            run_deploy(deploy, api_url)
    prefixwatch.uninstrument()


def _show_findings(source: Source, notifications: list[dict[str, Any]]) -> None:
    _heading("What the webhook received")
    for title in dict.fromkeys(body["title"] for body in notifications):
        click.echo(title)
    mismatches = source.get("/api/mismatches")["mismatches"]
    for incident in {mismatch["cause"]: mismatch["incident"] for mismatch in mismatches}.values():
        _heading(f"$ prefixwatch explain {incident}")
        click.echo(explanation(source.get("/api/incidents/{incident}", incident=incident)))
    _heading("$ prefixwatch report --by service,version")
    click.echo(report_text(fetch_report(source, by="service,version")))


def _heading(text: str) -> None:
    click.secho(f"\n{text}", bold=True)
