"""Each platform's real client, against canned responses."""

import io
import json
import threading
from base64 import b64encode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import anthropic
import boto3
import httpx2
import pytest
from botocore.config import Config
from botocore.exceptions import ClientError, EventStreamError

import prefixwatch
from prefixwatch.core.exchange import REPORTING_BETA
from tests.support.bedrock import is_signed
from tests.support.wire import (
    ASK,
    MESSAGE,
    Chunks,
    aws_frame,
    mock_client,
    mock_http,
    sse,
    stream_events,
)

AWS = {"aws_access_key": "fake", "aws_secret_key": "fake-secret", "aws_region": "us-east-1"}
PROFILE = "arn:aws:bedrock:us-east-1:123456789012:application-inference-profile/abc"
BEDROCK_ID = "us.anthropic.claude-opus-5-5"
SURFACES = {
    "aws": (anthropic.AnthropicAWS, AWS | {"workspace_id": "wrkspc_1"}, "claude-opus-5-5"),
    "bedrock": (anthropic.AnthropicBedrock, AWS, BEDROCK_ID),
    "mantle": (anthropic.AnthropicBedrockMantle, AWS, "anthropic.claude-opus-5-5"),
    "vertex": (
        anthropic.AnthropicVertex,
        {"access_token": "fake", "project_id": "p", "region": "global"},
        "claude-opus-5-5@20260901",
    ),
    "google": (
        anthropic.AnthropicGoogleCloud,
        {"token_provider": lambda: "fake", "project": "p", "workspace_id": "wrkspc_1"},
        "claude-opus-5-5",
    ),
    "foundry": (
        anthropic.AnthropicFoundry,
        {"api_key": "fake", "base_url": "https://gateway.invalid/anthropic"},
        "my-deployment",
    ),
}
INVOKE_STREAM = b"".join(
    aws_frame("chunk", {"bytes": b64encode(json.dumps(event).encode()).decode()})
    for event in stream_events(MESSAGE)
)

CONVERSE_ASK = [{"role": "user", "content": [{"text": "Hi"}]}]
CONVERSE_USAGE = {"inputTokens": 12, "outputTokens": 5, "totalTokens": 17}
CONVERSE_CONTENT = [
    {"reasoningContent": {"reasoningText": {"text": "Hmm", "signature": "c2lnbmVk"}}},
    {"toolUse": {"toolUseId": "t1", "name": "look", "input": {"q": 1}}},
]
REPORT = {"additionalModelResponseFields": {"input_transformations": []}}
CONVERSE = REPORT | {
    "output": {"message": {"role": "assistant", "content": CONVERSE_CONTENT}},
    "stopReason": "tool_use",
    "usage": CONVERSE_USAGE,
}
CONVERSE_FRAMES = [
    aws_frame(name, {"contentBlockIndex": index} | fields)
    for name, index, fields in [
        ("messageStart", 0, {"role": "assistant"}),
        ("contentBlockDelta", 0, {"delta": {"reasoningContent": {"text": "Hmm"}}}),
        ("contentBlockDelta", 0, {"delta": {"reasoningContent": {"signature": "c2lnbmVk"}}}),
        ("contentBlockStop", 0, {}),
        ("contentBlockStart", 1, {"start": {"toolUse": {"toolUseId": "t1", "name": "look"}}}),
        ("contentBlockDelta", 1, {"delta": {"toolUse": {"input": '{"q"'}}}),
        ("contentBlockDelta", 1, {"delta": {"toolUse": {"input": ": 1}"}}}),
        ("contentBlockStop", 1, {}),
        ("messageStop", 0, REPORT | {"stopReason": "tool_use"}),
        ("metadata", 0, {"usage": CONVERSE_USAGE}),
    ]
]


def platform(name, seen):
    def respond(request):
        seen.append(request)
        if request.url.path.endswith("response-stream"):
            return httpx2.Response(200, stream=Chunks([INVOKE_STREAM]))
        if json.loads(request.content).get("stream"):
            return httpx2.Response(200, stream=Chunks([sse(stream_events(MESSAGE))]))
        return httpx2.Response(200, json=MESSAGE)

    client_class, options, model = SURFACES[name]
    return client_class(http_client=mock_http(respond), **options), model


@pytest.mark.parametrize(
    ("name", "provider", "regional"),
    [
        ("aws", "anthropic.aws", False),
        ("bedrock", "aws.bedrock", True),
        ("mantle", "aws.bedrock", True),
        ("vertex", "gcp.vertex_ai", False),
        ("google", "anthropic.gcp", False),
        ("foundry", "azure.ai.foundry", False),
    ],
)
def test_a_platform_gives_the_same_fingerprints(
    span_catcher, monkeypatch, name, provider, regional
):
    monkeypatch.setenv("PREFIXWATCH_KEY", "shared")
    prefixwatch.instrument()
    mock_client(lambda request: httpx2.Response(200, json=MESSAGE)).messages.create(**ASK)
    client, model = platform(name, [])
    client.messages.create(**ASK | {"model": model})
    assert len(list(client.messages.create(**ASK | {"model": model}, stream=True))) == 10

    direct, *others = span_catcher.exchanges()
    assert [(x.provider, x.regional, x.model, x.full_digest, x.input_tokens) for x in others] == [
        (provider, regional, "claude-opus-5-5", direct.full_digest, 12)
    ] * 2


@pytest.mark.parametrize(
    ("name", "model", "place"),
    [
        ("bedrock", BEDROCK_ID, "body"),
        ("bedrock", "us.anthropic.claude-sonnet-4-20250514-v1:0", None),
        ("bedrock", "us-gov.anthropic.claude-opus-5-5", None),
        ("bedrock", PROFILE, None),
        ("mantle", "anthropic.claude-opus-5-5", "header"),
        ("vertex", "claude-fable-5-1", "header"),
        ("vertex", "claude-opus-5", None),
        ("google", "claude-opus-5-5", "header"),
        ("foundry", "claude-opus-5-5", None),
    ],
)
def test_the_beta_goes_only_where_it_is_taken(span_catcher, name, model, place):
    prefixwatch.instrument(add_beta=True)
    client, _ = platform(name, seen := [])
    client.messages.create(**ASK | {"model": model})
    assert (REPORTING_BETA.encode() in seen[0].content) == (place == "body")
    assert (seen[0].headers.get("anthropic-beta") == REPORTING_BETA) == (place == "header")
    assert span_catcher.exchanges()[0].betas == ((REPORTING_BETA,) if place else ())
    assert b"123456789012" not in span_catcher.posts[0][2]


@pytest.mark.parametrize("name", ["aws", "bedrock", "mantle"])
def test_a_changed_request_is_signed_again(span_catcher, name):
    prefixwatch.instrument(add_beta=True)
    client, model = platform(name, seen := [])
    client.messages.create(**ASK | {"model": model}, extra_headers={"anthropic-beta": "other"})
    [request] = seen
    assert REPORTING_BETA in request.headers.get("anthropic-beta", "") + request.content.decode()
    assert is_signed(request.url.raw_path.decode(), request.headers, request.content)


def test_a_request_that_something_else_signed_is_sent_unchanged(span_catcher, caplog):
    prefixwatch.instrument(add_beta=True, recover=True)
    headers = {"authorization": "AWS4-HMAC-SHA256 Credential=a, SignedHeaders=host, Signature=0"}
    http = mock_http(lambda request: httpx2.Response(200, json=MESSAGE))
    response = http.post(f"https://a.invalid/model/{BEDROCK_ID}/invoke", json=ASK, headers=headers)
    assert json.loads(response.request.content) == ASK
    assert [exchange.betas for exchange in span_catcher.exchanges()] == [()]
    assert "sent unchanged" in caplog.text


def test_batch_results_are_joined_to_their_requests_and_keyed_once(hooked, tmp_path):
    prefixwatch.instrument(keep_text=tmp_path)  # which has a key of its own
    error = {"error": {"type": "invalid_request_error", "message": "No"}}
    results = {
        "b": {"type": "errored", "error": error},
        "a": {"type": "succeeded", "message": MESSAGE},
        "c": {"type": "expired"},
    }
    lines = [json.dumps({"custom_id": k, "result": v}).encode() + b"\n" for k, v in results.items()]

    def respond(request):
        if request.url.path.endswith("/results"):
            return httpx2.Response(200, stream=Chunks(lines), headers={"request-id": "req_1"})
        if request.url.path.endswith("/messages"):
            return httpx2.Response(200, json=MESSAGE)
        url = "https://api.anthropic.com/v1/messages/batches/msgbatch_1/results"
        return httpx2.Response(200, json={"id": "msgbatch_1", "results_url": url})

    messages = mock_client(respond).messages
    messages.create(**ASK)
    with prefixwatch.tags(tenant="acme"):
        messages.batches.create(requests=[{"custom_id": name, "params": ASK} for name in "abc"])
    for _ in range(2):
        assert len(list(messages.batches.results("msgbatch_1"))) == 3

    alone, failed, succeeded, *again = hooked.exchanges()
    assert (failed.status, failed.error_type) == (400, "invalid_request_error")
    assert (succeeded.full_digest, succeeded.service_tier) == (alone.full_digest, "batch")
    assert succeeded.tenant == "acme"
    assert [x.key for x in again] == [failed.key, succeeded.key] != [failed.key] * 2
    assert len({span.span_id for span in hooked.spans}) == 5


class BedrockHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.bodies.append(self.rfile.read(int(self.headers["content-length"])))
        status, body = self.server.response
        self.send_response(status)
        self.send_header("content-length", str(len(body)))
        self.send_header("x-amzn-requestid", f"id-{len(self.server.bodies)}")
        if status != 200:
            self.send_header("x-amzn-errortype", "ValidationException:http://internal/")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


@pytest.fixture
def bedrock(span_catcher):
    """A boto3 client, whose `reply` sets what its server will answer."""
    with ThreadingHTTPServer(("127.0.0.1", 0), BedrockHandler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        client = boto3.client(
            "bedrock-runtime",
            region_name="us-east-1",
            endpoint_url=f"http://127.0.0.1:{server.server_port}",
            aws_access_key_id="fake",
            aws_secret_access_key="fake",
            config=Config(retries={"total_max_attempts": 1}),
        )
        client.bodies = server.bodies = []
        client.reply = lambda body, status=200: setattr(server, "response", (status, body))
        yield client
        server.shutdown()


def test_boto3_invoke_model(bedrock, hooked):
    body = json.dumps({"max_tokens": 9, "messages": ASK["messages"]})
    bedrock.reply(json.dumps(MESSAGE).encode())
    first = bedrock.invoke_model(modelId=PROFILE, body=body)["body"]
    assert json.load(first) == MESSAGE
    second = bedrock.invoke_model(modelId=BEDROCK_ID, body=io.BytesIO(body.encode()))["body"]
    assert json.loads(b"".join(second.iter_chunks(20))) == MESSAGE
    bedrock.invoke_model(modelId="amazon.titan-embed-text-v2:0", body=body)["body"].read()
    bedrock.reply(INVOKE_STREAM)
    third = bedrock.invoke_model_with_response_stream(modelId=BEDROCK_ID, body=body)["body"]
    assert len(list(third)) == 10

    exchanges = hooked.exchanges()
    assert bedrock.bodies == [body.encode()] * 4
    assert [x.request_id for x in exchanges] == ["id-1", "id-2", "id-4"]
    assert {(x.model, x.full_digest, x.cache_read_tokens) for x in exchanges} == {
        ("claude-opus-5-5", exchanges[0].full_digest, 100)
    }
    assert exchanges[0].request_model == "application-inference-profile/abc"


def test_boto3_converse(bedrock, span_catcher):
    prefixwatch.instrument(add_beta=True)
    bedrock.reply(json.dumps(CONVERSE).encode())
    reply = bedrock.converse(modelId=BEDROCK_ID, messages=CONVERSE_ASK)["output"]["message"]
    bedrock.reply(b"".join(CONVERSE_FRAMES))
    list(bedrock.converse_stream(modelId=BEDROCK_ID, messages=CONVERSE_ASK)["stream"])
    message = "messages.1.content.0: The block is bound to a different conversation."
    bedrock.reply(json.dumps({"message": message}).encode(), 400)
    with pytest.raises(ClientError):
        bedrock.converse_stream(modelId=BEDROCK_ID, messages=[*CONVERSE_ASK, reply, *CONVERSE_ASK])

    plain, streamed, rejected = span_catcher.exchanges()
    assert plain.full_digest == streamed.full_digest == rejected.prefix_digest
    assert (streamed.transformations, streamed.input_tokens) == (0, 12)
    assert (rejected.error_type, rejected.error_kind) == ("ValidationException", "binding")
    assert rejected.failing_link == plain.reply_links[0]
    assert json.loads(bedrock.bodies[0]) == {
        "messages": CONVERSE_ASK,
        "additionalModelRequestFields": {"anthropic_beta": [REPORTING_BETA]},
        "additionalModelResponseFieldPaths": ["/input_transformations"],
    }


def test_boto3_stream_that_ends_in_an_exception(bedrock, hooked):
    failure = aws_frame("throttlingException", {"message": "Slow down"}, kind="exception")
    bedrock.reply(b"".join([*CONVERSE_FRAMES[:4], failure]))
    stream = bedrock.converse_stream(modelId=BEDROCK_ID, messages=CONVERSE_ASK)["stream"]
    with pytest.raises(EventStreamError):
        list(stream)
    (exchange,) = hooked.exchanges()
    assert (exchange.error_type, exchange.stop_reason) == ("throttlingException", "")
