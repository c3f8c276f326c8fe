import json
import re
import time
from datetime import UTC, datetime, timedelta

import click
import msgspec

from prefixwatch.cli.options import filter_option, source_options, time_value
from prefixwatch.processors.queries.problem_model import ANALYSIS_BEHIND, Verification
from prefixwatch.sources.source import Source
from prefixwatch.text.problems import id_in, verification_text

EXIT_CODES = {"clean": 0, "failing": 1, "too_early": 3}
POLL_SECONDS = 2


def _deadline(text: str) -> datetime:
    if not re.fullmatch(r"\d+[smhd]", text):
        raise click.BadParameter(f"{text!r} is not a length of time such as 90s or 10m.")
    return time_value(text, ahead=True)


@click.command("verify")
@click.argument("problem", required=False)
@filter_option("--version", "VERSION", "The deploy to judge.  [required]")
@filter_option("--service", "NAME", "In place of a problem: fail on any that is new in the deploy.")
@filter_option("--environment", "NAME", "With --service, only this environment.")
@click.option(
    "--wait",
    "deadline",
    type=_deadline,
    default="0s",
    metavar="TIME",
    help="While it is too early to say, keep asking for this long, such as 10m.",
)
@click.option("--json", "as_json", is_flag=True, help="Print what /api/verify gives.")
@source_options
def command(
    problem: str | None, deadline: datetime, as_json: bool, source: Source, **asked: str | None
) -> None:
    """Say whether a deploy is clean. Exits 0 if so, 1 if it fails, and 3 if it is too early.

    \b
      prefixwatch verify p3f9a1c --version 1.5.1 --wait 10m
      prefixwatch verify --service support-agent --version 1.6.0
    """
    if asked["version"] is None or (problem is None) == (asked["service"] is None):
        raise click.UsageError("Give --version, and either a PROBLEM or --service.")
    if problem and asked["environment"]:
        raise click.UsageError("A problem has its own environment: leave out --environment.")
    # Processors say every ten seconds how far they have got, which is worth waiting for.
    patience = datetime.now(UTC) + timedelta(seconds=15)
    while True:
        answer = source.get("/api/verify", problem=problem and id_in(problem), **asked)
        until = max(deadline, patience) if answer["reason"] == ANALYSIS_BEHIND else deadline
        left = (until - datetime.now(UTC)).total_seconds()
        if answer["verdict"] != "too_early" or left <= 0:
            break
        time.sleep(min(POLL_SECONDS, left))
    text = verification_text(msgspec.convert(answer, Verification))
    click.echo(json.dumps(answer, indent=2) if as_json else text)
    if code := EXIT_CODES[answer["verdict"]]:
        raise click.exceptions.Exit(code)
