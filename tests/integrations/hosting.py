"""Runs the applications in apps/ against the simulator, each in its own environment."""

import json
import os
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

import msgspec

from prefixwatch.core.exchange import Exchange
from prefixwatch.simulator import Reply, Simulator, text, thinking, tool_use
from tests.support.bedrock import AWS_KEYS, with_bedrock
from tests.support.hooked import SpanCatcher, attributes_of
from tests.support.litellm import NO_DOWNLOADS
from tests.support.simulated import API_KEY

APPS = Path(__file__).with_name("apps")
BUILD = Path(__file__).parents[2] / "build"

QUIET = NO_DOWNLOADS | {
    "AWS_EC2_METADATA_DISABLED": "true",
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_DISABLE_TRACKING": "true",
    "CREWAI_DISABLE_VERSION_CHECK": "true",
    "CREWAI_TRACING_ENABLED": "false",
    "HF_HUB_OFFLINE": "1",
    "LANGSMITH_TRACING": "false",
    "NO_GCE_CHECK": "true",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
}


def answer(body):
    """Calls `lookup` once for each question, unless the question asks for something else."""
    tools = [tool["name"] for tool in body.get("tools", [])]
    last = json.dumps(body["messages"][-1])
    # Before the fifth generation, a model thinks only when it is asked to.
    default = "disabled" if body["model"] == "claude-haiku-4-5" else "adaptive"
    thinks = (body.get("thinking") or {}).get("type", default) != "disabled"
    thought = [thinking("Hmm.")] if thinks else []
    chosen = {"tools": ["lookup", "forecast"] if "forecast" in last else ["lookup"]}
    if "ToolSelectionResponse" in tools:
        return Reply([tool_use("ToolSelectionResponse", **chosen)])
    if "format" in (body.get("output_config") or {}):
        return Reply([*thought, text(json.dumps(chosen))])
    if "Transfer me" in last and "transfer_to_billing" in tools:
        return Reply([*thought, tool_use("transfer_to_billing")])
    if "Transfer me" in last and "ask_specialist" in tools:
        return Reply([*thought, tool_use("ask_specialist", input="What is owed?")])
    if "lookup" in tools and "topic" in last and "tool_result" not in last:
        return Reply([*thought, tool_use("lookup", query=f"topic {len(body['messages'])}")])
    return Reply([*thought, text(f"This is simulated reply {len(body['messages'])}.")])


class Host:
    """An application's process, the simulator that it calls and the collector of its spans."""

    def __init__(self, process, simulator, catcher, log):
        self._process, self._log = process, log
        self.simulator, self.catcher = simulator, catcher

    def run(self, function, options=None, **arguments):
        """Gives its result, or its traceback, and the exchanges that the hook exported."""
        self.simulator.captures.clear()
        self.catcher.posts.clear()
        order = {"function": function, "arguments": arguments, "options": options or {}}
        print(json.dumps(order), file=self._process.stdin, flush=True)
        line = self._process.stdout.readline()
        assert line, self._log.read_text()
        outcome = json.loads(line)
        return outcome.get("result"), outcome.get("error", ""), self.exchanges()

    def exchanges(self):
        return [
            msgspec.convert(
                attributes_of(span)
                | {"time_ns": span.start_time_unix_nano, "span_id": span.span_id.hex()},
                Exchange,
            )
            for span in self.catcher.spans
        ]


@contextmanager
def host(environment, module, folder, endpoint=None):
    """`make test-clients` builds each environment."""
    simulator = Simulator(record=True, responder=answer)
    with ExitStack() as stack:
        url = stack.enter_context(with_bedrock(simulator))
        catcher = stack.enter_context(SpanCatcher())
        stack.callback(catcher.shutdown)
        settings = QUIET | AWS_KEYS | {"PATH": os.environ["PATH"], "HOME": str(folder)}
        settings |= {
            "ANTHROPIC_API_KEY": API_KEY,
            "ANTHROPIC_BASE_URL": url,
            "ANTHROPIC_BEDROCK_BASE_URL": url,
            "AWS_BEDROCK_RUNTIME_ENDPOINT": url,
            "AWS_ENDPOINT_URL": url,
            "PREFIXWATCH_ENDPOINT": endpoint or catcher.url,
        }
        log = folder / f"{module}.log"
        process = stack.enter_context(
            subprocess.Popen(
                [BUILD / environment / "bin/python", APPS / "harness.py", module],
                env=settings,
                cwd=folder,
                text=True,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=stack.enter_context(log.open("w")),
            )
        )
        stack.callback(process.kill)
        yield Host(process, simulator, catcher, log)
