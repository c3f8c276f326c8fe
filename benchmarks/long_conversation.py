"""`prefixwatch audit` on one long conversation that is broken on each turn, with no beta.

    python -m benchmarks.long_conversation [--messages 2000] [EDIT...]

The API reports nothing, so every thinking block of every request is checked against its producer.
Each request resends the history, so the file grows with the square of the conversation's length.
The figures are CPU time, start-up included. The traffic is simulated.

\b
clock         `system` has the turn's number in it
compacted     the same, after the server has compacted the conversation
one-result    each turn clears the tool result before the last
every-result  each turn renders every earlier tool result anew
"""

import json
import tempfile
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import click
import orjson

from benchmarks.audit.__main__ import measure

MODEL = "claude-fable-5-1"
# What each turn changes, with the cause and the number of turns that come before the first failure.
EDITS = {
    "clock": ("system_rerendered", 1),
    "compacted": ("system_rerendered", 1),
    "one-result": ("tool_results_rewritten", 2),
    "every-result": ("tool_results_rewritten", 2),
}
TOOLS = [{"name": "read", "description": "Reads a file.", "input_schema": {"type": "object"}}]


def captures(messages: int, edit: str) -> Iterator[dict[str, Any]]:
    history = [_message("user", {"type": "text", "text": "Tidy the repository."})]
    if edit == "compacted":
        history.insert(0, _message("assistant", {"type": "compaction", "content": "So far."}))
    for turn in range(messages // 2):
        if edit == "one-result" and turn > 1:
            history[-3] = _result(turn - 2, "[cleared]")
        elif edit == "every-result":
            history[2::2] = [_result(old, f"{turn - old} turns ago. " * 8) for old in range(turn)]
        clock = f"\nIt is turn {turn}." * (edit in ("clock", "compacted"))
        body = {
            "model": MODEL,
            "system": f"Be careful.{clock}",
            "tools": TOOLS,
            "messages": history,
        }
        reply = [
            {"type": "thinking", "thinking": "", "signature": f"{turn:0120}"},
            {"type": "tool_use", "id": f"toolu_{turn}", "name": "read", "input": {"n": turn}},
        ]
        usage = {"input_tokens": 5, "output_tokens": 50, "cache_creation_input_tokens": 99 * turn}
        yield {
            "time": datetime.fromtimestamp(1_798_000_000 + 5 * turn, UTC),
            "request": {"body": body | {"cache_control": {"type": "ephemeral"}}},
            "response": {
                "status": 200,
                "headers": {"request-id": f"req_{turn}"},
                "body": {
                    "model": MODEL,
                    "content": reply,
                    "stop_reason": "tool_use",
                    "usage": usage,
                },
            },
        }
        history += _message("assistant", *reply), _result(turn, f"Line {turn} of the file. " * 8)


def _message(role: str, *blocks: dict[str, Any]) -> orjson.Fragment:
    return orjson.Fragment(orjson.dumps({"role": role, "content": blocks}))


def _result(turn: int, text: str) -> orjson.Fragment:
    return _message(
        "user", {"type": "tool_result", "tool_use_id": f"toolu_{turn}", "content": text}
    )


def audit(messages: int, edit: str) -> tuple[float, float, float]:
    """The file's megabytes, CPU seconds, and peak megabytes."""
    with tempfile.TemporaryDirectory() as folder:
        path, output = Path(folder, "traffic.jsonl"), Path(folder, "out")
        with path.open("wb") as file:
            file.writelines(orjson.dumps(each) + b"\n" for each in captures(messages, edit))
        seconds, _, peak = measure(["-m", "prefixwatch", "audit", "--json", str(path)], output)
        causes = [mismatch["cause"] for mismatch in json.loads(output.read_text())["mismatches"]]
        cause, healthy = EDITS[edit]
        if causes != [cause] * (messages // 2 - healthy):
            raise click.ClickException(f"audit gave the wrong answer on {edit}")
        return path.stat().st_size / 1e6, seconds, peak


@click.command(help=__doc__)
@click.argument("edits", nargs=-1, type=click.Choice(list(EDITS)))
@click.option("--messages", default=2000, show_default=True)
def main(edits: tuple[str, ...], messages: int) -> None:
    click.echo("| Edit | Messages | File | audit | For each 100 MB | Peak memory |")
    click.echo("|---" * 6 + "|")
    for edit in edits or EDITS:
        for length in (messages // 10, messages // 2, messages):
            size, seconds, peak = audit(length, edit)
            click.echo(
                f"| {edit} | {length:,} | {size:,.0f} MB | {seconds:.2f} s "
                f"| {100 * seconds / size:.1f} s | {peak:.0f} MB |"
            )


if __name__ == "__main__":
    main()
