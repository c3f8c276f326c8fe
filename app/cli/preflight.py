import json
import os

import click

from prefixwatch.core.errors import SetupError
from prefixwatch.core.models import model_name
from prefixwatch.preflight.checks import run_checks
from prefixwatch.preflight.client import Client
from prefixwatch.preflight.cost import cost_line
from prefixwatch.processors.analysis.lookup.model_rules import runs_check
from prefixwatch.text.findings import printable


@click.command()
@click.option("--base-url", required=True, metavar="URL", help="The gateway, as clients name it.")
@click.option(
    "--model",
    metavar="NAME",
    default="claude-sonnet-5-5",
    show_default=True,
    help="One that checks thinking blocks.",
)
@click.option(
    "--other-model",
    metavar="NAME",
    default="claude-haiku-5-5",
    show_default=True,
    help="One that cannot read the first one's thinking.",
)
@click.option("--header", multiple=True, metavar="'NAME: VALUE'", help="Send this too. Repeatable.")
@click.option("--dry-run", is_flag=True, help="State the cost and send nothing.")
@click.option("--json", "as_json", is_flag=True, help="Print the results as JSON.")
@click.pass_context
def command(
    ctx: click.Context,
    base_url: str,
    model: str,
    other_model: str,
    header: tuple[str, ...],
    dry_run: bool,
    as_json: bool,
) -> None:
    """Check that a gateway keeps thinking blocks valid. It sends a few requests, which are billed.

    The key is ANTHROPIC_API_KEY or ANTHROPIC_AUTH_TOKEN. PREFIXWATCH_SECOND_API_KEY, a key of
    another organization, adds a check. Exits with 1 if a check fails, and 2 if none could run.
    """
    if not base_url.startswith(("http://", "https://")):
        raise click.BadParameter("it must begin with http:// or https://", param_hint="--base-url")
    if runs_check(model_name(model)) is False:
        raise click.BadParameter(f"{model} does not check thinking blocks", param_hint="--model")
    pairs = [text.partition(":") for text in header]
    if not all(name and colon for name, colon, _ in pairs):
        raise click.BadParameter("it must be NAME: VALUE", param_hint="--header")
    headers = {name.strip().lower(): value.strip() for name, _, value in pairs}
    click.echo(cost_line(model, other_model), err=as_json)
    if dry_run:
        return

    api_key, token, second_key = (
        os.environ.get(name, "").strip()
        for name in ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "PREFIXWATCH_SECOND_API_KEY")
    )
    if not (api_key or token):
        raise SetupError("Set ANTHROPIC_API_KEY or ANTHROPIC_AUTH_TOKEN to a key of the gateway.")

    def client(key: str) -> Client:
        credential = {"x-api-key": key} if api_key else {"authorization": f"Bearer {key}"}
        return Client(base_url, headers | credential)

    second = client(second_key) if second_key else None
    results = []
    for result in run_checks(client(api_key or token), model, other_model, second):
        results.append(result)
        if not as_json:
            line = f"{result.status.upper():<6}{result.check:<23}{' '.join(result.detail.split())}"
            click.echo(printable(line.rstrip()))
    if as_json:
        click.echo(json.dumps({"checks": [result._asdict() for result in results]}))
    ctx.exit(int(any(result.status == "fail" for result in results)))
