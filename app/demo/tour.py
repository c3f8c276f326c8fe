"""A deploy breaks, one page goes out, and the cause is found, fixed and verified."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

import click
import msgspec

import prefixwatch
from prefixwatch.alerts.settings import Alerting
from prefixwatch.demo.agents import BROKEN, FIXED, GOOD, OTHERS, Deploy, run_deploy
from prefixwatch.demo.webhook import webhook
from prefixwatch.processors.queries.problem_model import ProblemDetail, Verification
from prefixwatch.serving.server import Server, run_server
from prefixwatch.simulator import Simulator
from prefixwatch.sources.source import Source
from prefixwatch.sources.storage import Storage
from prefixwatch.text.problems import problem_text, resolution_text, verification_text

PATIENCE_SECONDS = 120

Found = TypeVar("Found")


class Demo(NamedTuple):
    server: Server
    source: Source
    api_url: str
    events: list[dict[str, Any]]
    """What the stand-in for PagerDuty has received."""

    @property
    def url(self) -> str:
        return self.server.url


@contextmanager
def demo_server(storage: Storage) -> Iterator[Demo]:
    os.environ["no_proxy"] = "*"
    events: list[dict[str, Any]] = []
    with (
        webhook(events) as pager,
        run_server(storage, alerting=Alerting(pagerduty_key="demo", pagerduty_url=pager)) as server,
        Simulator().serve() as api_url,
    ):
        os.environ["PREFIXWATCH_ENDPOINT"] = server.url
        try:
            yield Demo(server, Source(storage, server.url, None, None), api_url, events)
        finally:
            prefixwatch.uninstrument()


def tour(demo: Demo) -> None:
    click.echo("Claude and the pager are simulated. The SDK, hook, database and notifier are real.")
    _heading("1. A deploy breaks")
    _deploy(demo, GOOD)
    _deploy(demo, BROKEN)

    _heading("2. One page goes out")
    page = _await(lambda: demo.events, "page")[0]["payload"]
    click.echo(page["summary"])
    problem = page["custom_details"]["problem"]

    _heading(f"3. The cause: prefixwatch explain {problem}")
    found = demo.source.get("/api/problems/{problem}", problem=problem)
    click.echo(problem_text(msgspec.convert(found, ProblemDetail)))

    _heading("4. The fix")
    _deploy(demo, FIXED)

    _heading(f"5. Verified: prefixwatch verify {problem} --version {FIXED.version}")
    click.echo(verification_text(_await(lambda: _verdict(demo, problem), "verdict")))

    _heading(f"6. Closed: prefixwatch resolve {problem} --in {FIXED.version}")
    asked = {"problem": problem, "version": FIXED.version}
    found = demo.source.put("/api/problems/{problem}/resolve", asked)
    click.echo(resolution_text(msgspec.convert(found, ProblemDetail)))
    _await(lambda: demo.events[-1]["event_action"] == "resolve", "end to the page")
    click.echo(f"All that the pager got: {', '.join(e['event_action'] for e in demo.events)}.")


def add_other_bugs(demo: Demo) -> None:
    _heading("More to look at")
    for deploy in OTHERS:
        _deploy(demo, deploy)


def _deploy(demo: Demo, deploy: Deploy) -> None:
    talks = f"{deploy.conversations} conversations"
    click.echo(f"{deploy.service} {deploy.version} {deploy.story} ({talks})")
    run_deploy(deploy, demo.api_url)
    demo.server.pipeline.settle()


def _verdict(demo: Demo, problem: str) -> Verification | None:
    answer = demo.source.get("/api/verify", problem=problem, version=FIXED.version)
    return None if answer["verdict"] == "too_early" else msgspec.convert(answer, Verification)


def _await(look: Callable[[], Found | None], what: str) -> Found:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (found := look()):
        if time.monotonic() > deadline:
            raise click.ClickException(f"There was no {what} within {PATIENCE_SECONDS} s.")
        time.sleep(0.1)
    return found


def _heading(text: str) -> None:
    click.secho(f"\n{text}", bold=True)
