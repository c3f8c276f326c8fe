import json
import multiprocessing
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import anthropic
import pytest

import prefixwatch
from prefixwatch.collector.call import Call
from prefixwatch.collector.captures.files import CaptureFiles
from prefixwatch.collector.captures.writer import CaptureWriter
from prefixwatch.collector.wire.reply import response_bytes
from tests.support.findings import audit_files
from tests.support.simulated import API_KEY, MODEL

BODY = b'{"model":"claude-fable-5-2","messages":[{"role":"user","content":"Hi"}]}'


def read(path):
    files = CaptureFiles([str(path)])
    return [call for _, call in files.calls()], files.problems


@pytest.mark.parametrize("body", [b'{"id":"msg_1"}', b"event: ping\ndata: {}\n\n", b"\0\0\1\xff"])
def test_a_call_is_read_back_as_it_was(tmp_path, body):
    call = Call(time_ns=1_798_884_000_123_456_000, duration_ns=5, request_body=BODY, status=200)
    call.response_body, call.tenant, call.tags, call.identity = body, "acme", ("a=b",), "x"
    CaptureWriter(tmp_path / "new/calls.jsonl")(call)
    [back], problems = read(tmp_path / "new/calls.jsonl")
    back.request_body = bytes(back.request_body)
    back.response_body = response_bytes(back.response_body)
    assert (back, problems) == (call, [])


@pytest.mark.parametrize("body", [b'{"error": {"type": "auth", "message": "SECRET"}}', b"SECRET?"])
def test_a_refusal_that_quotes_the_key_is_written_without_it(tmp_path, body):
    path = tmp_path / "calls.jsonl"
    CaptureWriter(path)(Call(request_body=BODY, status=401, response_body=body))
    assert "SECRET" not in path.read_text()
    assert audit_files(path).errors == []


def test_no_credential_is_written_and_the_file_is_private(tmp_path):
    path = tmp_path / "calls.jsonl"
    path.touch(0o644)
    headers = dict.fromkeys(["authorization", "x-api-key", "cookie", "x-gateway-pass"], "SECRET")
    body = json.loads(BODY) | {"mcp_servers": [{"name": "a", "authorization_token": "SECRET"}]}
    for request in (body, {"requests": [{"params": body}]}):
        CaptureWriter(path)(
            Call(
                url="https://me:SECRET@gateway.test/v1/messages?key=SECRET",
                request_headers=headers | {"anthropic-beta": "b"},
                request_body=json.dumps(request, indent=1).encode(),
                status=200,
                response_headers=headers,
            )
        )
    assert "SECRET" not in path.read_text()
    assert path.stat().st_mode & 0o777 == 0o600
    assert [call.url for call in read(path)[0]] == ["https://gateway.test/v1/messages"] * 2


def test_threads_and_processes_share_a_file(tmp_path):
    write = CaptureWriter(tmp_path / "calls.jsonl")
    calls = [Call(request_body=BODY.replace(b"Hi", b"x" * 100_000))] * 20

    def from_threads():
        with ThreadPoolExecutor(4) as threads:
            list(threads.map(write, calls))

    workers = [multiprocessing.get_context("fork").Process(target=from_threads) for _ in range(3)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    written, problems = read(tmp_path / "calls.jsonl")
    assert (len(written), problems) == (60, [])


def test_a_line_left_half_written_spoils_no_other(tmp_path):
    (tmp_path / "calls.jsonl").write_text('{"request": {"bo')
    CaptureWriter(tmp_path / "calls.jsonl")(Call(request_body=BODY))
    written, [problem] = read(tmp_path / "calls.jsonl")
    assert (len(written), problem.source.line) == (1, 1)


def test_a_path_that_cannot_be_written_warns_once(tmp_path, caplog):
    write = CaptureWriter(tmp_path)
    write(Call(request_body=BODY))
    write(Call(request_body=BODY))
    [record] = caplog.records
    assert "cannot write captures" in record.getMessage()


def test_the_hook_writes_captures_until_told_otherwise(span_catcher, claude, tmp_path):
    path, messages = tmp_path / "calls.jsonl", []
    for system, capture in [("One", path), ("Two", path), ("Three", None)]:
        prefixwatch.instrument(capture=capture)
        messages.append({"role": "user", "content": "Hi"})
        fields = {"model": MODEL, "max_tokens": 9, "system": system, "messages": messages}
        with suppress(anthropic.BadRequestError), claude.messages.stream(**fields) as stream:
            messages.append({"role": "assistant", "content": stream.get_final_message().content})
    found = audit_files(path)
    assert [(m["line"], m["cause"]) for m in found.mismatches] == [(2, "system_rerendered")]
    assert (found.totals["requests"], len(span_catcher.exchanges())) == (2, 3)
    assert API_KEY not in path.read_text()
