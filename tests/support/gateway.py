"""A small gateway in front of the simulator, which can be broken in one way at a time."""

import itertools
import json
import re
from contextlib import contextmanager
from dataclasses import replace

from prefixwatch.simulator import Simulator
from prefixwatch.simulator.server import serve

EMAIL = re.compile(r"[\w.]+@[\w.]+\w")


def _mask(message, mask):
    return json.loads(EMAIL.sub(mask, json.dumps(message)))


def _without_empty_thinking(message):
    if isinstance(message.get("content"), list):
        message["content"] = [block for block in message["content"] if block.get("thinking") != ""]


@contextmanager
def gateway(fault=None, front=lambda respond: respond, **options):
    """Gives its URL, and the simulator behind it. With no fault, it masks addresses stably."""
    simulator, count = Simulator(record=True, **options), itertools.count()

    def respond(path, headers, data):
        headers, body = {name.lower(): value for name, value in headers.items()}, json.loads(data)
        messages, mask = body["messages"], "<EMAIL>"
        match fault:
            case "clock in system":
                body["system"] += f" Request {next(count)}."
            case "no tools":
                del body["tools"]
            case "no beta":
                del headers["anthropic-beta"]
            case "no block_binding":
                body["thinking"].pop("block_binding", None)
            case "no beta or block_binding":
                del headers["anthropic-beta"], body["thinking"]["block_binding"]
            case "always drop_block":
                body["thinking"]["block_binding"]["prefix_mismatch_behavior"] = "drop_block"
            case "drop_block by default":
                binding = {"prefix_mismatch_behavior": "drop_block"}
                body["thinking"].setdefault("block_binding", binding)
            case "no empty thinking in requests":
                for message in messages:
                    _without_empty_thinking(message)
            case "fresh masks":
                mask = f"<EMAIL_{next(count)}>"
            case "one model":
                body["model"] = "claude-sonnet-5-5"
            case "one account":
                headers["x-api-key"] = "the gateway's own"
        first = len(messages) - 1 if fault == "only the last turn masked" else 0
        messages[first:] = [_mask(message, mask) for message in messages[first:]]
        streamed = body.get("stream")
        response = simulator.handle(path, headers, json.dumps(body).encode())
        return _on_the_way_back(fault, response, streamed)

    with serve(front(respond), "127.0.0.1", 0) as url:
        yield url, simulator


def _on_the_way_back(fault, response, streamed):
    body = response.body
    if fault == "no transformations" or (fault == "no streamed transformations" and streamed):
        body = body.replace(b'"input_transformations"', b'"other"')
    elif response.status == 200 and fault in (
        "no empty thinking in replies",
        f"no empty thinking in {'streamed' if streamed else 'plain'} replies",
    ):
        if streamed:
            body = re.sub(rb'event: \w+\ndata: [^\n]*"index":0[^\n]*\n\n', b"", body)
        else:
            message = json.loads(body)
            _without_empty_thinking(message)
            body = json.dumps(message).encode()
    return replace(response, body=body)
