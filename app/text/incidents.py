"""The API's mismatches, warnings and incidents as text for a terminal."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from prefixwatch.core.findings import Mismatch
from prefixwatch.core.money import usd
from prefixwatch.text.findings import counted, labelled, mismatch_lines, printable

Record = Mapping[str, Any]

_COLUMNS = ("incident", "service", "version", "outcome", "cause", "first_changed")


def mismatch_table(records: Sequence[Record], more: bool) -> str:
    table = [["TIME (UTC)", *(name.replace("_", " ").upper() for name in _COLUMNS)]]
    for record in records:
        cells = (" ".join(printable(record[name] or "-").split()) for name in _COLUMNS)
        table.append([_time(record["time"]), *cells])
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table]
    hint = f"To see the edit and its fix: prefixwatch explain {records[0]['incident']}"
    return "\n".join([*lines, "", *["There are more: raise --limit."] * more, hint])


def warning_text(group: Record) -> str:
    deploy = _deploy(group["service"], group["latest_version"])
    requests = (
        f"{counted(group['requests'], 'request')}, the last at {_time(group['last_seen'])} UTC"
    )
    rows = labelled([("seen in", requests), ("fix", group["latest_fix"])])
    return printable("\n".join([f"Warning: {group['kind']} in {deploy}", *rows]))


def explanation(record: Record) -> str:
    mismatch = msgspec.convert(record, Mismatch)
    deploy = _deploy(record["service"], record["version"])
    producer = _deploy(mismatch.producer_service, mismatch.producer_version)
    requests = f"1, at {_time(record['time'])} UTC"
    if record["requests"] > 1:
        period = f"from {_time(record['time'])} to {_time(record['last_seen'])} UTC"
        requests = f"{record['requests']:,}, {period}"
    since = f" in version {record['first_seen_version']}" if record["first_seen_version"] else ""
    wasted = record["total_wasted_usd"]
    lines = [
        f"Incident {mismatch.incident}: {mismatch.reason}",
        *labelled(
            [
                ("failing in", f"{deploy}, on {record['model']}"),
                ("produced in", producer if mismatch.producer_service else None),
                ("requests", requests),
                ("wasted", f"{usd(wasted)} on cache misses" if wasted else None),
                (
                    "first seen",
                    f"{_time(record['first_seen'])} UTC{since}, for this cause and place",
                ),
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
