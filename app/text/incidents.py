"""The API's mismatches, warnings and incidents as text for a terminal."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from prefixwatch.core.counts import counted
from prefixwatch.core.dimensions import NAMES
from prefixwatch.core.findings import Mismatch
from prefixwatch.core.money import usd
from prefixwatch.text.findings import labelled, mismatch_lines, one_line, printable
from prefixwatch.text.table import table

Record = Mapping[str, Any]

_COLUMNS = ("incident", "problem", *NAMES, "conversation_id", "outcome", "cause", "first_changed")


def mismatch_table(records: Sequence[Record], more: bool) -> str:
    """A column that no row fills is left out, and so is the model if there is only one."""
    columns = [name for name in _COLUMNS if any(record[name] for record in records)]
    if len({record["model"] for record in records}) == 1 and "model" in columns:
        columns.remove("model")
    rows = [["TIME (UTC)", *(name.replace("_", " ").upper() for name in columns)]]
    rows += [[_time(each["time"]), *(each[name] or "-" for name in columns)] for each in records]
    hint = f"To see the edit and its fix: prefixwatch explain {records[0]['incident']}"
    return "\n".join([*table(rows), "", *["There are more: raise --limit."] * more, hint])


def warning_text(group: Record) -> str:
    deploy = _deploy(group["service"], ", ".join(filter(None, group["versions"])))
    requests = (
        f"{counted(group['requests'], 'request')}, the last at {_time(group['last_seen'])} UTC"
    )
    problems = ", ".join(group["problems"])
    rows = labelled([("seen in", requests), ("problem", problems), ("fix", group["latest_fix"])])
    return printable("\n".join([f"Warning: {group['kind']} in {deploy}", *rows]))


def conversation_text(conversation: Record) -> str:
    head = ["TURN", "TIME (UTC)", "DEPLOY", "REQUEST", "WHAT HAPPENED"]
    rows = [[*head, "UNCACHED", "READ", "WRITTEN", "OUTPUT", "COST"]]
    for turn in conversation["turns"]:
        events = [
            f"{each['kind']}: {each['cause']} ({each['problem']})" for each in turn["findings"]
        ]
        deploy = f"{turn['labels']['service']} {turn['labels']['version']}"
        names = ("input", "cache_read", "cache_write", "output")
        rows.append(
            [
                *(str(turn["number"]), _time(turn["time"]), deploy, turn["request_id"] or "-"),
                "; ".join(filter(None, [turn["error"], *events])) or "-",
                *(f"{turn[f'{name}_tokens']:,}" for name in names),
                usd(turn["cost_usd"]),
            ]
        )
    title = f"Conversation {conversation['id']}: {counted(conversation['requests'], 'request')}"
    broke = f", and it broke at turn {conversation['broke_at']}" * bool(conversation["broke_at"])
    return "\n".join([one_line(title + broke), "", *table(rows, len(head))])


def explanation(record: Record) -> str:
    mismatch = msgspec.convert(record, Mismatch)
    deploy = _deploy(record["service"], record["version"])
    producer = _deploy(mismatch.producer_service, mismatch.producer_version)
    requests = f"1, at {_time(record['time'])} UTC"
    if record["requests"] > 1:
        period = f"from {_time(record['began'])} to {_time(record['last_seen'])} UTC"
        requests = f"{record['requests']:,}, {period}"
    since = f" in version {record['first_seen_version']}" if record["first_seen_version"] else ""
    wasted = record["total_wasted_usd"]
    lines = [
        f"Incident {mismatch.incident}: {mismatch.reason}",
        *labelled(
            [
                ("problem", record["problem"]),
                ("other edits", ", ".join(sorted({*record["problems"]} - {record["problem"]}))),
                ("failing in", f"{deploy}, on {record['model']}"),
                ("environment", record["environment"]),
                ("produced in", producer if mismatch.producer_service else None),
                ("requests", requests),
                ("wasted", f"{usd(wasted)} on cache misses" if wasted else None),
                (
                    "first seen",
                    f"{_time(record['first_seen'])} UTC{since}, for this cause and place",
                ),
                ("tenant", record["tenant"]),
                ("conversation", record["conversation"]),
                ("request id", record["request_id"]),
                ("trace id", record["trace_id"]),
            ]
        ),
        "",
        *mismatch_lines(mismatch),
    ]
    if record["outline"]:
        lines += ["", textwrap.indent(record["outline"], "  ")]
    return printable("\n".join(lines))


def _deploy(service: str, version: str) -> str:
    return (
        f"{service or 'an unnamed service'} ({f'version {version}' if version else 'no version'})"
    )


def _time(iso: str) -> str:
    return iso[:19].replace("T", " ")
