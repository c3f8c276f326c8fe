"""Bedrock's Converse API in front of a Messages API. botocore's model judges each request."""

import json
from urllib.parse import unquote

from botocore.session import Session
from botocore.validate import validate_parameters

from prefixwatch.collector.wire import converse
from prefixwatch.simulator.response import Response
from tests.support.wire import aws_frame


def converse_front(respond):
    """Takes and gives a function as `simulator.server.serve` wants it."""
    shape = Session().get_service_model("bedrock-runtime").operation_model("Converse").input_shape

    def translate(path, headers, data):
        _, _, model, action = path.split("/")
        body = json.loads(data)
        validate_parameters(body | {"modelId": unquote(model)}, shape)
        fields = body["additionalModelRequestFields"]
        headers = {name.lower(): value for name, value in headers.items()}
        # An account is a bearer token, or the access key that begins a signature.
        sent = {"x-api-key": headers["authorization"].partition("/")[0]}
        sent["anthropic-beta"] = ",".join(fields["anthropic_beta"])
        request = {
            "model": unquote(model).rpartition("anthropic.")[2],
            "max_tokens": body["inferenceConfig"]["maxTokens"],
            "system": body["system"][0]["text"],
            "tools": converse.blocks(body["toolConfig"]["tools"]),
            "messages": list(map(converse.message, body["messages"])),
            "thinking": fields["thinking"],
        }
        response = respond("/v1/messages", sent, json.dumps(request).encode())
        message = response.json()
        if response.status != 200:
            text = f"The model returned the following errors: {message['error']['message']}"
            return _json(response.status, {"message": text})
        paths = [path[1:] for path in body.get("additionalModelResponseFieldPaths", [])]
        ending = {
            "stopReason": message["stop_reason"],
            "additionalModelResponseFields": {p: message[p] for p in paths if p in message},
        }
        content = list(map(_block, message["content"]))
        if action == "converse":
            return _json(
                200, ending | {"output": {"message": {"role": "assistant", "content": content}}}
            )
        frames = [aws_frame("messageStart", {"role": "assistant"})]
        for index, block in enumerate(content):
            frames += [
                aws_frame(name, {"contentBlockIndex": index} | e) for name, e in _events(block)
            ]
        frames += [aws_frame("messageStop", ending), aws_frame("metadata", {"usage": {}})]
        kind = {"content-type": "application/vnd.amazon.eventstream"}
        return Response(200, kind, b"".join(frames))

    return translate


def _json(status, body):
    return Response(status, {"content-type": "application/json"}, json.dumps(body).encode())


def _block(block):
    if block["type"] == "thinking":
        text = {"text": block["thinking"], "signature": block["signature"]}
        return {"reasoningContent": {"reasoningText": text}}
    if block["type"] == "tool_use":
        return {
            "toolUse": {"toolUseId": block["id"], "name": block["name"], "input": block["input"]}
        }
    return {"text": block["text"]}


def _events(block):
    if call := block.get("toolUse"):
        start = {"toolUseId": call["toolUseId"], "name": call["name"]}
        yield "contentBlockStart", {"start": {"toolUse": start}}
        block = {"toolUse": {"input": json.dumps(call["input"])}}
    elif reasoning := block.get("reasoningContent"):
        block = {"reasoningContent": {"signature": reasoning["reasoningText"]["signature"]}}
    yield "contentBlockDelta", {"delta": block}
    yield "contentBlockStop", {}
