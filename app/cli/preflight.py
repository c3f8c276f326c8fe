import json
import os

import click

from prefixwatch.collector.wire.routes import find_route
from prefixwatch.core.errors import SetupError
from prefixwatch.core.models import model_name
from prefixwatch.core.providers import FOUNDRY
from prefixwatch.preflight.checks import Result, run_checks
from prefixwatch.preflight.client import Client
from prefixwatch.preflight.converse import KEY_VARIABLE, ConverseClient
from prefixwatch.preflight.cost import cost_line
from prefixwatch.processors.analysis.lookup.model_rules import runs_check
from prefixwatch.text.findings import printable

MODEL, OTHER_MODEL = "claude-sonnet-5-5", "claude-haiku-5-5"


@click.command()
@click.option("--base-url", required=True, metavar="URL", help="The gateway, as clients name it.")
@click.option(
    "--api",
    type=click.Choice(["messages", "converse"]),
    default="messages",
    show_default=True,
    help="What the gateway speaks: the Messages API, or Bedrock's Converse.",
)
@click.option("--model", metavar="NAME", help=f"One that checks thinking.  [default: {MODEL}]")
@click.option(
    "--other-model",
    metavar="NAME",
    help=f"One that cannot read the first one's thinking.  [default: {OTHER_MODEL}]",
)
@click.option("--header", multiple=True, metavar="'NAME: VALUE'", help="Send this too. Repeatable.")
@click.option("--dry-run", is_flag=True, help="State the cost and send nothing.")
@click.option("--json", "as_json", is_flag=True, help="Print the results as JSON.")
@click.pass_context
def command(
    ctx: click.Context,
    base_url: str,
    api: str,
    model: str | None,
    other_model: str | None,
    header: tuple[str, ...],
    dry_run: bool,
    as_json: bool,
) -> None:
    """Check that a gateway keeps thinking blocks valid. It sends a few requests, which are billed.

    The key is ANTHROPIC_API_KEY or ANTHROPIC_AUTH_TOKEN. For Converse it is
    AWS_BEARER_TOKEN_BEDROCK, or else your AWS credentials. PREFIXWATCH_SECOND_API_KEY, a key of
    another organization, adds a check. Exits with 1 if a check fails, and 2 if none could run.
    """
    if not base_url.startswith(("http://", "https://")):
        raise click.BadParameter("it must begin with http:// or https://", param_hint="--base-url")
    prefix = "global.anthropic." if api == "converse" else ""
    model, other_model = model or prefix + MODEL, other_model or prefix + OTHER_MODEL
    route = find_route("POST", f"{base_url.rstrip('/')}/messages")
    if route and route.provider == FOUNDRY:
        raise SetupError("Microsoft Foundry lacks the beta that the checks need, so none can run.")
    if runs_check(model_name(model)) is False:
        raise click.BadParameter(f"{model} does not check thinking blocks", param_hint="--model")
    pairs = [text.partition(":") for text in header]
    if not all(name and colon for name, colon, _ in pairs):
        raise click.BadParameter("it must be NAME: VALUE", param_hint="--header")
    headers = {name.strip().lower(): value.strip() for name, _, value in pairs}
    click.echo(cost_line(model, other_model), err=as_json)
    if dry_run:
        return

    client, second = _clients(api, base_url, headers)
    results = []
    for result in run_checks(client, model, other_model, second):
        results.append(result)
        if not as_json:
            line = f"{result.status.upper():<6}{result.check:<23}{' '.join(result.detail.split())}"
            click.echo(printable(line.rstrip()))
    if as_json:
        click.echo(json.dumps(_summary(results)))
    ctx.exit(int(any(result.status == "fail" for result in results)))


def _clients(api: str, url: str, headers: dict[str, str]) -> tuple[Client, Client | None]:
    """One with the user's key, and one with the second key if there is one."""

    def variable(name: str) -> str:
        return os.environ.get(name, "").strip()

    kind, header, scheme = Client, "authorization", "Bearer "
    if api == "converse":
        # A key for Anthropic must not go to Amazon just because it is in the environment.
        kind, key = ConverseClient, variable(KEY_VARIABLE)
    elif key := variable("ANTHROPIC_API_KEY"):
        header, scheme = "x-api-key", ""
    elif not (key := variable("ANTHROPIC_AUTH_TOKEN")):
        raise SetupError("Set ANTHROPIC_API_KEY or ANTHROPIC_AUTH_TOKEN to a key of the gateway.")
    first = kind(url, headers | ({header: scheme + key} if key else {}))
    second_key = variable("PREFIXWATCH_SECOND_API_KEY")
    return first, kind(url, headers | {header: scheme + second_key}) if second_key else None


def _summary(results: list[Result]) -> dict[str, object]:
    return {
        "checks": [{"check": r.check, "status": r.status, "detail": r.detail} for r in results],
        "enforced_by_default": next(r.enforced for r in results if r.check == "enforcement"),
    }
