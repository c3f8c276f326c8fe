"""The checks' requests as Bedrock's Converse API takes them. Replies are read as the hook's are."""

import os
import re
from collections.abc import Mapping
from urllib.parse import quote, urlsplit

import msgspec

from prefixwatch.collector.rewrite.beta import body_with_beta
from prefixwatch.collector.wire.routes import find_route
from prefixwatch.collector.wire.values import Object
from prefixwatch.core.errors import SetupError
from prefixwatch.preflight.client import Client, Request

KEY_VARIABLE = "AWS_BEARER_TOKEN_BEDROCK"


class ConverseClient(Client):
    """With no `authorization` header, it signs with the AWS credentials that botocore finds."""

    def request(self, body: Object) -> Request:
        action = "converse-stream" if body.get("stream") else "converse"
        url = f"{self.base_url}/model/{quote(body['model'], safe='')}/{action}"
        if not (route := find_route("POST", url)):
            raise SetupError(f"{body['model']!r} is not the Bedrock id of a Claude model.")
        data = msgspec.json.encode(body_with_beta(route, _translated(body)))
        headers = {"content-type": "application/json", **self.headers}
        return Request(
            url, headers if "authorization" in headers else _sign(url, headers, data), data
        )


def _translated(body: Object) -> Object:
    tools = [
        {
            "toolSpec": {
                "name": tool["name"],
                "description": tool["description"],
                "inputSchema": {"json": tool["input_schema"]},
            }
        }
        for tool in body["tools"]
    ]
    return {
        "system": _blocks(body["system"]),
        "messages": [
            {"role": message["role"], "content": _blocks(message["content"])}
            for message in body["messages"]
        ],
        "toolConfig": {"tools": tools},
        "inferenceConfig": {"maxTokens": body["max_tokens"]},
        "additionalModelRequestFields": {"thinking": body["thinking"]},
    }


def _blocks(content: str | list[Object]) -> list[Object]:
    return [{"text": content}] if isinstance(content, str) else list(map(_block, content))


def _block(block: Object) -> Object:
    match block.get("type"):
        case "thinking":
            text = {"text": block.get("thinking") or "", "signature": block.get("signature")}
            return {"reasoningContent": {"reasoningText": text}}
        case "redacted_thinking":
            return {"reasoningContent": {"redactedContent": block["data"]}}
        case "tool_use":
            call = {"toolUseId": block["id"], "name": block["name"], "input": block["input"]}
            return {"toolUse": call}
        case "tool_result":
            content = _blocks(block["content"])
            return {"toolResult": {"toolUseId": block["tool_use_id"], "content": content}}
        case "text":
            return {"text": block["text"]}
    raise SetupError(f"A reply has a block of type {block.get('type')!r}, which nothing asked for.")


def _sign(url: str, headers: Mapping[str, str], data: bytes) -> dict[str, str]:
    missing = f"Set {KEY_VARIABLE} to a key of the gateway or of Bedrock"
    try:
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest
        from botocore.exceptions import BotoCoreError, ClientError
        from botocore.session import Session
    except ImportError:
        raise SetupError(f"{missing}, or install botocore to use AWS credentials.") from None
    request = AWSRequest("POST", url, dict(headers), data)
    in_host = re.search(r"bedrock-runtime(?:-fips)?\.([a-z0-9-]+)\.", urlsplit(url).netloc)
    try:
        session = Session()
        configured = os.environ.get("AWS_REGION") or session.get_config_variable("region")
        region = in_host[1] if in_host else configured
        if not (region and (credentials := session.get_credentials())):
            raise SetupError(f"{missing}, or give this shell AWS credentials and AWS_REGION.")
        SigV4Auth(credentials.get_frozen_credentials(), "bedrock", region).add_auth(request)
    except (BotoCoreError, ClientError) as error:
        raise SetupError(f"Cannot get AWS credentials: {error}") from error
    return dict(request.headers)
