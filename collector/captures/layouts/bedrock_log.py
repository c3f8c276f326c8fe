"""Bedrock's model invocation logs."""

import gzip
import re
import zlib
from pathlib import Path
from typing import Any
from urllib.parse import quote

import msgspec
from msgspec import Raw, Struct

from prefixwatch.collector.captures.entry import Entry, Request, Response
from prefixwatch.collector.captures.position import MAX_ENTRY_BYTES, TOO_LARGE, BadEntry
from prefixwatch.collector.wire.routes import find_route

NAME = "Bedrock's invocation log"
MARKS = {"modelId", "operation", "requestId"}

LARGE_BODY = re.compile(r"(?:^|[/\\])data[/\\][\w-]+_(?:in|out)put\.json\.gz$")
"""Where Bedrock writes a body of over 100 KB. It is read with the record that names it."""

_PATHS = {
    "InvokeModel": "invoke",
    "InvokeModelWithResponseStream": "invoke-with-response-stream",
    "Converse": "converse",
    "ConverseStream": "converse-stream",
}
_STATUSES = {"ValidationException": 400, "AccessDeniedException": 403, "ThrottlingException": 429}
# Each request's images are saved under a new name, which would read as an edit.
_SAVED_MEDIA = re.compile(rb'(?<="s3Uri")\s*:\s*"[^"]*"')


class _Input(Struct, rename="camel"):
    input_body_json: Raw = Raw()
    input_body_s3_path: str | None = None
    input_token_count: int | None = None
    cache_read_input_token_count: int | None = None
    cache_write_input_token_count: int | None = None


class _Output(Struct, rename="camel"):
    output_body_json: Raw = Raw()
    output_body_s3_path: str | None = None
    output_token_count: int | None = None


class _Record(Struct, rename="camel"):
    model_id: str
    operation: str
    request_id: str
    timestamp: Any = None
    input: _Input | None = None
    output: _Output | None = None
    error_code: str | None = None


def entry(data: bytes | memoryview, file: str) -> Entry | None:
    record = msgspec.json.decode(data, type=_Record, strict=False)
    url = f"/model/{quote(record.model_id, safe='')}/{_PATHS.get(record.operation)}"
    if not find_route("POST", url):
        return None
    sent, answered = record.input or _Input(), record.output or _Output()
    request = _SAVED_MEDIA.sub(b':""', _body(sent.input_body_json, sent.input_body_s3_path, file))
    reply = _body(answered.output_body_json, answered.output_body_s3_path, file)
    headers = {"x-amzn-requestid": record.request_id, "x-amzn-errortype": record.error_code}
    status = _STATUSES.get(record.error_code, 500) if record.error_code else 200
    if status == 400 and request and not reply:
        # The log does not say why it was refused, so the fingerprints must judge it.
        status = 0
    elif status == 200 and not reply:
        reply = _usage_alone(sent, answered)
    return Entry(
        Request("POST", url, body=Raw(request)),
        Response(status, headers=headers, body=Raw(reply)),
        record.timestamp,
    )


def _usage_alone(sent: _Input, answered: _Output) -> bytes:
    usage = {
        "input_tokens": sent.input_token_count,
        "cache_read_input_tokens": sent.cache_read_input_token_count,
        "cache_creation_input_tokens": sent.cache_write_input_token_count,
        "output_tokens": answered.output_token_count,
    }
    return msgspec.json.encode({"usage": usage}) if any(usage.values()) else b""


def _body(inline: Raw, s3_path: str | None, file: str) -> bytes:
    """A large one is sought beside the log, and then ever higher in the copy of the bucket."""
    if not s3_path:
        return b"" if bytes(inline) == b"null" else bytes(inline)
    names = s3_path.split("/")
    # The log's text must not lead to just any file on this machine.
    is_safe = LARGE_BODY.search(s3_path) and ".." not in names
    for depth, folder in enumerate(Path(file).absolute().parents if is_safe else (), 2):
        try:
            with gzip.open(folder.joinpath(*names[-depth:])) as saved:
                data = saved.read(MAX_ENTRY_BYTES + 1)
        except (FileNotFoundError, NotADirectoryError):
            continue
        except (OSError, EOFError, ValueError, zlib.error) as error:
            raise BadEntry(f"its body, {names[-1][:100]}, cannot be read: {error}") from None
        if len(data) > MAX_ENTRY_BYTES:
            raise BadEntry(TOO_LARGE)
        return data
    raise BadEntry(
        f"its body is at {s3_path[:300]}. Copy that `data` folder too, and keep the bucket's "
        "folders as they are, as `aws s3 sync` does"
    )
