"""The same captures, as production logs and other tools' recorders lay them out."""

import gzip
import json
from base64 import b64encode
from datetime import datetime

import yaml

from prefixwatch.collector.wire.reply import read_reply
from prefixwatch.collector.wire.routes import find_route
from tests.support.saved import SAVERS, lines, text_of, vcrpy


def _seconds(capture):
    return datetime.fromisoformat(capture["time"]).timestamp()


def _events(stream):
    return [json.loads(line[5:]) for line in stream.splitlines() if line.startswith("data:")]


def bedrock_records(captures):
    records = []
    for number, capture in enumerate(captures):
        body, reply = dict(capture["request"]["body"]), capture["response"]["body"]
        streamed = isinstance(reply, str)
        body.pop("stream", None)
        record = {
            "timestamp": capture["time"],
            "accountId": "123456789012",
            "region": "us-east-1",
            "requestId": f"{number:08}-5561-4431-93b8-06a817275900",
            "operation": "InvokeModelWithResponseStream" if streamed else "InvokeModel",
            "modelId": "arn:aws:bedrock:us-east-1:123456789012:inference-profile/"
            f"global.anthropic.{body.pop('model')}",
            "input": {"inputBodyJson": body},
            "output": {"outputBodyJson": _events(reply) if streamed else reply},
            "schemaType": "ModelInvocationLog",
        }
        if capture["response"]["status"] == 400:
            record |= {"errorCode": "ValidationException", "output": {"outputBodyJson": reply}}
        records.append(record)
    return records


def cloudwatch_export(captures):
    exported = (f"{x['timestamp']} {json.dumps(x)}\n" for x in bedrock_records(captures))
    return gzip.compress("".join(exported).encode(), mtime=0)


def _log_events(captures, **fields):
    return [{"timestamp": 1, "message": json.dumps(x), **fields} for x in bedrock_records(captures)]


def cloudwatch_cli(captures):
    events = _log_events(captures, ingestionTime=2, logStreamName="aws/bedrock/modelinvocations")
    return json.dumps({"events": events, "searchedLogStreams": []}, indent=4).encode()


def cloudwatch_firehose(captures):
    batches = [
        {"messageType": "DATA_MESSAGE", "owner": "1", "logEvents": [event]}
        for event in _log_events(captures, id="1")
    ]
    return lines(batches, end="")


def cloudwatch_insights(captures):
    rows = [{"@timestamp": "2027-01-02", "@message": x} for x in bedrock_records(captures)]
    return json.dumps(rows, indent=4).encode()


def claude_trace(captures):
    records = []
    for capture in captures:
        response = dict(capture["response"], timestamp=_seconds(capture) + 2)
        response["status_code"] = response.pop("status")
        if isinstance(response["body"], str):
            response["body_raw"] = response.pop("body")
        request = dict(capture["request"], timestamp=_seconds(capture))
        records.append({"request": request, "response": response, "logged_at": capture["time"]})
    return lines(records)


def _openai_message(content):
    def of(*kinds):
        return [block for block in content if block["type"] in kinds]

    return {
        "role": "assistant",
        "content": "".join(block["text"] for block in of("text")) or None,
        "thinking_blocks": of("thinking", "redacted_thinking"),
        "tool_calls": [
            {"id": x["id"], "function": {"name": x["name"], "arguments": json.dumps(x["input"])}}
            for x in of("tool_use")
        ],
    }


def _openai_response(message):
    usage, extra = message["usage"], {"input_transformations": message.get("input_transformations")}
    counts = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
    said = _openai_message(message["content"]) | {"provider_specific_fields": extra}
    return {
        "id": message["id"],
        "model": message["model"],
        "choices": [{"finish_reason": "stop", "message": said}],
        "usage": {
            "prompt_tokens": sum(usage[name] for name in counts),
            "completion_tokens": usage["output_tokens"],
            **{name: usage[name] for name in counts[1:]},
        },
    }


def litellm_records(captures):
    records = []
    for number, capture in enumerate(captures):
        body, status = dict(capture["request"]["body"]), capture["response"]["status"]
        system = [{"role": "system", "content": body.pop("system")}] if "system" in body else []
        text = text_of(capture["response"])
        record = {
            "litellm_call_id": f"call-{number}",
            "call_type": "anthropic_messages",
            "startTime": _seconds(capture),
            "endTime": _seconds(capture) + 2,
            "model": body.pop("model"),
            "messages": system + body.pop("messages"),
            "model_parameters": body,
        }
        if status == 200:
            record["response"] = _openai_response(read_reply(find_route("POST", ""), text.encode()))
        else:
            failure = {"error_code": str(status), "error_class": "BadRequestError"}
            record |= {"status": "failure", "error_str": text, "error_information": failure}
        records.append(record)
    return records


def _named(message):
    return [{"name": name, "value": value} for name, value in message["headers"].items()]


def _dated(capture):
    """These recorders keep no time but the response's own."""
    headers = capture["response"]["headers"] | {"date": capture["time"]}
    return capture["request"], capture["response"] | {"headers": headers}


def httpmock(captures):
    documents = [
        {
            "when": {"path": "/v1/messages", "header": _named(sent), "body": text_of(sent)},
            "then": {"status": got["status"], "header": _named(got), "body": text_of(got)},
        }
        for sent, got in map(_dated, captures)
    ]
    return yaml.dump_all(documents, sort_keys=False).encode()


def nock(captures):
    records = []
    for number, (sent, got) in enumerate(map(_dated, captures)):
        data = text_of(got).encode()
        packed = gzip.compress(data, mtime=0).hex()
        records.append(
            {
                "scope": "https://api.anthropic.com:443",
                "method": "POST",
                "path": "/v1/messages",
                "body": sent["body"],
                "reqheaders": sent["headers"],
                "status": got["status"],
                "response": [[packed[:20], packed[20:]], got["body"], data.hex()][number % 3],
                "rawHeaders": [text for pair in got["headers"].items() for text in pair],
                "responseIsBinary": number % 3 == 2,
            }
        )
    return json.dumps(records, indent=2).encode()


def _rewrapped(wrap):
    def save(captures):
        interactions = [
            {"request": sent | {"body": wrap(sent)}, "response": got | {"body": wrap(got)}}
            for sent, got in map(_dated, captures)
        ]
        return yaml.dump({"version": 1, "interactions": interactions}, sort_keys=False).encode()

    return save


def _typed(message):
    body = message["body"]
    return {"type": "text" if isinstance(body, str) else "json", "content": body}


def parallel_lists(captures):
    requests, responses = zip(*map(_dated, captures), strict=True)
    lists = {"requests": list(requests), "responses": list(responses)}
    return gzip.compress(yaml.dump(lists, sort_keys=False).encode(), mtime=0)


def aiohttp_vcrpy(captures):
    key = b"? !!python/object/apply:multidict._multidict.istr\n      - Date\n      :\n"
    return vcrpy(captures).replace(b"Date:\n", key)


LOGS = {
    "bedrock": lambda captures: gzip.compress(lines(bedrock_records(captures)), mtime=0),
    "cloudwatch export": cloudwatch_export,
    "cloudwatch cli": cloudwatch_cli,
    "cloudwatch firehose": cloudwatch_firehose,
    "cloudwatch insights": cloudwatch_insights,
    "claude-trace": claude_trace,
    "litellm": lambda captures: lines(litellm_records(captures)),
    "httpmock": httpmock,
    "nock": nock,
    "typed": _rewrapped(_typed),
    "typed hex": _rewrapped(lambda x: {"type": "binary", "content": text_of(x).encode().hex()}),
    "base64": _rewrapped(lambda x: f"base64:{b64encode(text_of(x).encode()).decode()}"),
    "parallel lists": parallel_lists,
    "aiohttp": aiohttp_vcrpy,
}
EVERY_WAY = SAVERS | LOGS
