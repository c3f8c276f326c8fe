"""The simulator behind Bedrock's InvokeModel and Converse, which checks each request's signature.

Streamed InvokeModel knows no tools. Any other path goes to the simulator as it is.
"""

import hmac
import json
import re
from base64 import b64encode
from contextlib import contextmanager
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import quote, unquote, urlsplit

from tests.support.wire import aws_frame, stream_events

AWS_KEYS = {
    "AWS_ACCESS_KEY_ID": "fake",
    "AWS_SECRET_ACCESS_KEY": "fake-secret",
    "AWS_SESSION_TOKEN": "fake-token",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_REGION": "us-east-1",
}
_PATH = re.compile(r"/model/(?:us\.)?anthropic\.(.+)/([a-z-]+)")
_AUTHORIZATION = re.compile(r"Credential=fake/(\S+), ?SignedHeaders=(\S+), ?Signature=(\w+)")


def is_signed(path, headers, body):
    """AWS Signature Version 4, for a POST without a query. It shares no code with botocore."""
    scope, names, signature = _AUTHORIZATION.search(headers["authorization"]).groups()
    lines = [f"{name}:{' '.join(headers[name].split())}" for name in names.split(";")]
    request = "\n".join(["POST", quote(path), "", *lines, "", names, sha256(body).hexdigest()])
    signed = [
        "AWS4-HMAC-SHA256",
        headers["x-amz-date"],
        scope,
        sha256(request.encode()).hexdigest(),
    ]
    key = f"AWS4{AWS_KEYS['AWS_SECRET_ACCESS_KEY']}".encode()
    for part in [*scope.split("/"), "\n".join(signed)]:
        key = hmac.digest(key, part.encode(), "sha256")
    return key.hex() == signature


def _block(converse):
    match converse:
        case {"reasoningContent": {"reasoningText": {"text": text, "signature": signature}}}:
            return {"type": "thinking", "thinking": text, "signature": signature}
        case {"toolUse": {"toolUseId": id, "name": name, "input": arguments}}:
            return {"type": "tool_use", "id": id, "name": name, "input": arguments}
        case {"toolResult": {"toolUseId": id, "content": content}}:
            return {"type": "tool_result", "tool_use_id": id, "content": _blocks(content)}
    return {"type": "text", "text": converse["text"]}


def _blocks(content):
    return [_block(converse) for converse in content if "cachePoint" not in converse]


def _from_converse(body):
    tools = [x["toolSpec"] for x in body.get("toolConfig", {}).get("tools", []) if "toolSpec" in x]
    return body.get("additionalModelRequestFields", {}) | {
        "max_tokens": 1024,
        "tools": [{"name": x["name"], "input_schema": x["inputSchema"]["json"]} for x in tools],
        "system": _blocks(body.get("system", [])),
        "messages": [x | {"content": _blocks(x["content"])} for x in body["messages"]],
    }


def _converse_block(block):
    """The whole block, and the events that would stream it."""
    if block["type"] == "thinking":
        whole = {"text": block["thinking"], "signature": block["signature"]}
        deltas = [{"delta": {"reasoningContent": {name: whole[name]}}} for name in whole]
        return {"reasoningContent": {"reasoningText": whole}}, deltas
    if block["type"] == "tool_use":
        call = {"toolUseId": block["id"], "name": block["name"]}
        delta = {"delta": {"toolUse": {"input": json.dumps(block["input"])}}}
        return {"toolUse": call | {"input": block["input"]}}, [{"start": {"toolUse": call}}, delta]
    return {"text": block["text"]}, [{"delta": {"text": block["text"]}}]


def _to_converse(message, streamed):
    blocks = list(map(_converse_block, message["content"]))
    tokens = message["usage"]["input_tokens"], message["usage"]["output_tokens"]
    usage = {"inputTokens": tokens[0], "outputTokens": tokens[1], "totalTokens": sum(tokens)}
    totals = {"usage": usage, "metrics": {"latencyMs": 1}}
    end = {"stopReason": message["stop_reason"]}
    if (reported := message.get("input_transformations")) is not None:
        end["additionalModelResponseFields"] = {"input_transformations": reported}
    if not streamed:
        output = {"message": {"role": "assistant", "content": [whole for whole, _ in blocks]}}
        return json.dumps(end | totals | {"output": output}).encode()
    events = [("messageStart", {"role": "assistant"})]
    for index, (_, parts) in enumerate(blocks):
        for part in [*parts, {"stop": {}}]:
            events.append((f"contentBlock{min(part).title()}", part | {"contentBlockIndex": index}))
    events += [("messageStop", end), ("metadata", totals)]
    return b"".join(aws_frame(*event) for event in events)


def _answer(simulator, path, headers, body):
    if not (match := _PATH.fullmatch(unquote(path))):
        response = simulator.handle(path, headers, body)
        return response.status, response.headers, response.body
    if not is_signed(path, headers, body):
        return 403, {"x-amzn-errortype": "InvalidSignatureException"}, b'{"message": "Unsigned"}'
    model, action = match.groups()
    request = _from_converse(json.loads(body)) if "converse" in action else json.loads(body)
    betas = request.pop("anthropic_beta", [])
    request.pop("anthropic_version", None)
    response = simulator.post(request | {"model": model}, betas=betas)
    sent = {"x-amzn-requestid": response.headers["request-id"], "content-type": "application/json"}
    if response.status != 200:
        refusal = json.dumps({"message": response.json()["error"]["message"]}).encode()
        return response.status, sent | {"x-amzn-errortype": "ValidationException"}, refusal
    if streamed := action.endswith("stream"):
        sent["content-type"] = "application/vnd.amazon.eventstream"
    if "converse" in action:
        return 200, sent, _to_converse(response.json(), streamed)
    if not streamed:
        return 200, sent, response.body
    events = (b64encode(json.dumps(event).encode()) for event in stream_events(response.json()))
    return 200, sent, b"".join(aws_frame("chunk", {"bytes": event.decode()}) for event in events)


@contextmanager
def with_bedrock(simulator):
    """Gives its URL."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            headers = {name.lower(): value for name, value in self.headers.items()}
            body = self.rfile.read(int(headers["content-length"]))
            path = urlsplit(self.path).path  # a client may send the whole URL
            status, headers, body = _answer(simulator, path, headers, body)
            self.send_response(status)
            for name, value in (headers | {"content-length": len(body)}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
