import json
import shlex
from pathlib import Path
from typing import Any

import click
import msgspec

from prefixwatch.api import MAX_PAGE
from prefixwatch.cli.options import setting, source_options
from prefixwatch.core.errors import SetupError
from prefixwatch.processors.queries.markdown import problem_markdown
from prefixwatch.processors.queries.problem_model import ProblemDetail
from prefixwatch.sources.source import Source
from prefixwatch.text.findings import one_line
from prefixwatch.text.incidents import conversation_text, explanation
from prefixwatch.text.problems import id_in, is_problem_id, problem_text


@click.command("explain")
@click.argument("name", metavar="ID")
@click.option("--json", "as_json", is_flag=True, help="Print what the API gives.")
@click.option("--markdown", is_flag=True, help="Print the problem for a ticket or an assistant.")
@setting(
    "--kept", variable="KEEP_TEXT", type=click.Path(file_okay=False, path_type=Path), metavar="DIR"
)
@source_options
def command(name: str, as_json: bool, markdown: bool, kept: Path | None, source: Source) -> None:
    """Show the edit behind a problem or an incident, or a conversation turn by turn.

    ID is a problem's or an incident's id or the start of it, a link to one, a failing call's
    request or trace id, or a conversation's id.
    """
    if not name.strip():
        raise click.BadParameter("it is empty.", param_hint="ID")
    if as_json and markdown:
        raise click.UsageError("Give either --json or --markdown.")
    kind, record = _look_up(source, name.strip())
    if markdown and kind == "conversation":
        raise click.UsageError("--markdown needs a problem or an incident.")
    if markdown and kind == "incident":
        record = _get(source, "problem", record["problem"])
    if as_json:
        click.echo(json.dumps(record, indent=2))
    elif markdown:
        text = problem_markdown(msgspec.convert(record, ProblemDetail))
        click.echo("\n".join(map(one_line, text.splitlines())))
    elif kind == "conversation":
        click.echo(conversation_text(record))
    else:
        click.echo(_problem(source, record) if kind == "problem" else explanation(record))
        if kept:
            _show_kept_text(source, kept, kind, record)


def _look_up(source: Source, name: str) -> tuple[str, Any]:
    """What kind of thing has this name, and the API's answer about it."""
    wanted = id_in(name)
    kind = "problem" if is_problem_id(wanted) else "incident"
    try:
        record = _get(source, kind, wanted)
    except SetupError as error:
        hits = source.get("/api/search", q=wanted)["hits"]
        if found := _conversation(source, hits) or _problem_of_request(source, hits, wanted):
            return found
        if advice := next(filter(None, map(_advice, hits)), None):
            raise SetupError(one_line(f"No incident: {advice}")) from error
        raise
    # A conversation's whole id wins over the start of another id.
    id = record["id" if kind == "problem" else kind]
    only_its_start = id != wanted and id.startswith(wanted)
    hits = source.get("/api/search", q=wanted)["hits"] if only_its_start else []
    return _conversation(source, hits) or (kind, record)


def _get(source: Source, kind: str, id: str) -> Any:
    return source.get(f"/api/{kind}s/{{{kind}}}", **{kind: id})


def _conversation(source: Source, hits: list[Any]) -> tuple[str, Any] | None:
    id = next((hit["id"] for hit in hits if hit["kind"] == "conversation"), None)
    return ("conversation", _get(source, "conversation", id)) if id else None


def _problem_of_request(source: Source, hits: list[Any], name: str) -> tuple[str, Any] | None:
    """A request with no mismatch may have had another 400, a warning or a cache miss."""
    requests = [hit for hit in hits if hit["kind"] == "request" and not hit.get("incident")]
    ids = {hit["id"] for hit in requests}

    def is_named(turn: Any) -> bool:
        if turn["request_id"]:
            return turn["request_id"] in ids
        return bool(turn["trace_id"]) and turn["trace_id"] in name.lower()

    for conversation in dict.fromkeys(hit["conversation"] for hit in requests):
        turns = _get(source, "conversation", conversation)["turns"]
        found = [each for turn in filter(is_named, turns) for each in turn["findings"]]
        if found:
            worst = min(found, key=lambda finding: finding["type"] == "cache_miss")
            return "problem", _get(source, "problem", worst["problem"])
    return None


def _advice(hit: Any) -> str | None:
    if hit["kind"] == "request" and not hit.get("incident"):
        command = f"explain {shlex.quote(hit['conversation'])}"
        return f"that request had no mismatch. To see its conversation: prefixwatch {command}"
    if hit["kind"] == "label":
        command = f"problems --{hit['dimension']} {shlex.quote(hit['id'])}"
        return f"that is a {hit['dimension']}. To see its problems: prefixwatch {command}"
    return None


def _problem(source: Source, record: Any) -> str:
    problem = msgspec.convert(record, ProblemDetail)
    example, outline = problem.example, ""
    if example.incident:
        name = example.request_id or example.incident
        outline = _get(source, "incident", name)["outline"]
    return problem_text(problem, outline)


def _show_kept_text(source: Source, folder: Path, kind: str, record: Any) -> None:
    from prefixwatch.auditing.kept import kept_lines

    only = {kind: record["id" if kind == "problem" else kind]}
    failing = source.get("/api/mismatches", limit=str(MAX_PAGE), **only)["mismatches"]
    shown = [record["example"] if kind == "problem" else record, *failing]
    click.echo("\n".join(["", *kept_lines(folder, [each["request_id"] for each in shown])]))
