"""Production logs and other tools' recordings give the findings of a plain capture, or an error."""

import copy
import gzip
import itertools
import json
import os
import sys

import pytest

from prefixwatch.collector.captures import files, pieces, shares
from prefixwatch.collector.captures.exchanges import Captured
from prefixwatch.collector.captures.files import CaptureFiles
from tests.support.findings import audit_files, run_audit
from tests.support.logs import LOGS, bedrock_records, litellm_records
from tests.support.saved import broken_traffic, lines

TRAFFIC = broken_traffic()
FINDING = ("line", "outcome", "cause", "first_changed", "block_path")


@pytest.fixture
def captures():
    return copy.deepcopy(TRAFFIC)


@pytest.fixture
def save(tmp_path):
    def save(data, name="log"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(data)
        return tmp_path / name

    return save


def gist(found):
    mismatches = [[mismatch[name] for name in FINDING] for mismatch in found.mismatches]
    misses = [(miss["cause"], miss["wasted_usd"]) for miss in found.cache_misses]
    return mismatches, misses, found.warnings, found.errors, found.totals["cost_usd"]


def read(*paths):
    with CaptureFiles(map(str, paths)) as inputs:
        return Captured(inputs.calls(), "key")


def messages(found):
    return [error["message"] for error in found.errors]


@pytest.mark.parametrize("way", LOGS)
def test_each_log_gives_the_clean_findings_and_times(captures, save, way):
    clean, log = save(lines(captures), "clean"), save(LOGS[way](captures))
    assert gist(audit_files(log)) == gist(audit_files(clean))
    assert len(audit_files(log).mismatches) == 3
    assert [x.time_ns for x in read(log).exchanges] == [x.time_ns for x in read(clean).exchanges]
    assert "+Today is Tuesday." in run_audit(log).stdout


@pytest.mark.parametrize("way", LOGS)
def test_real_failures_give_the_same_finding_in_each_log(recordings, save, way):
    paths = sorted(recordings.glob("pydantic-ai--binding-*.jsonl"))
    assert len(paths) > 5
    for path in paths:
        captures = [json.loads(line) for line in path.read_text().splitlines()]
        for number, capture in enumerate(captures):
            capture["time"] = f"2026-12-01T10:00:{number:02}Z"
        clean = audit_files(save(lines(captures), "clean"))
        assert gist(audit_files(save(LOGS[way](captures))))[0] == gist(clean)[0], path.name


@pytest.mark.parametrize(
    ("name", "tokens", "dropped"),
    [
        ("claude-trace.jsonl", [(45, 156), (113, 20)], [2]),
        ("litellm-standard-log.jsonl", [(41, 67), (95, 13), (45, 156), (113, 20)], [2, 4]),
        ("typed-bodies.yaml", [(388, 37), (434, 6)], []),
        ("httpmock.yaml", [(37, 75)], []),
        ("nock.json", [(57, 100)] * 3, []),
        ("vcrpy-parallel-lists.yaml.gz", [(46, 1293), (1373, 1190)], []),
        ("vcrpy-scrubbed-ids.yaml", [(9, 18), (9, 20)], []),
        ("vcrpy-aiohttp.yaml", [(9, 13)], []),
        ("base64-event-stream.json", [(4, 10)], []),
    ],
)
def test_files_as_other_tools_saved_them(test_data, name, tokens, dropped):
    path = test_data / "saved-files" / name
    assert [(x.input_tokens, x.output_tokens) for x in read(path).exchanges] == tokens
    found = audit_files(path)
    assert [(m["line"], m["outcome"], m["cause"]) for m in found.mismatches] == [
        (line, "dropped", "system_rerendered") for line in dropped
    ]
    assert (found.warnings, found.errors) == ([], [])


def test_a_folder_of_them_counts_each_and_refuses_the_private_layout(test_data):
    found = audit_files(test_data / "saved-files")
    assert (found.totals["requests"], found.skipped, found.exit_code) == (19, 1, 2)
    [error] = found.errors
    assert error["file"].endswith("private-layout.json")
    assert "layout is unknown" in error["message"]


@pytest.mark.parametrize(
    "reshape",
    [
        lambda x: {"request": x["request"], "response": {"status": 200, "data": x["response"]}},
        lambda x: {"request": x["request"], "answer": x["response"]["body"]},
        lambda x: x | {"response": {"body": {"kind": "json", "value": x["response"]["body"]}}},
        lambda x: x | {"response": {"body": {"choices": [{"message": {"content": "Hi"}}]}}},
        lambda x: x | {"response": {"body": 'data: {"choices": []}\n\n'}},
        lambda x: x | {"response": {"body": x["response"]["body"] | {"usage": {"inputTokens": 9}}}},
        lambda x: x["request"]["body"] | {"response": {"text": "Hi"}},
        lambda x: x["request"]["body"] | {"response": "Hi there"},
        lambda x: x["request"]["body"] | {"usage": {"in": 1}},
        lambda x: (
            x
            | {
                "response": {
                    "status": 400,
                    "body": ["The block is bound to a different conversation"],
                }
            }
        ),
    ],
)
def test_a_response_in_an_unknown_shape_is_an_error(captures, save, reshape):
    path = save(lines([captures[1], reshape(captures[0])]), "logs/calls.jsonl")
    for found in (audit_files(path), audit_files(path.parent)):
        assert ([error["line"] for error in found.errors], found.exit_code) == ([2], 2)


def test_requests_with_no_response_are_counted(captures, save):
    del captures[0]["response"], captures[1]["response"]["body"]
    captures[2]["response"] = None
    found = read(save(lines(captures)))
    assert (found.unanswered, found.problems) == (3, [])


@pytest.mark.parametrize("name", ["calls.json", "calls.yaml", "calls.log", "000000.gz"])
def test_unreadable_traffic_in_a_folder_is_an_error_and_other_files_are_not(captures, save, name):
    save(lines(captures[:1]), "logs/good.jsonl")
    save(b'{"name": "claude-helper"}', "logs/package.json")
    save(b"on: push\nmodel: claude-opus-5-5\n", "logs/config.yaml")
    folder = save(b"started claude\n", "logs/server.log").parent
    assert audit_files(folder).exit_code == 0
    odd = save(json.dumps({"calls": captures}).encode(), f"logs/{name}")
    assert {error["file"] for error in audit_files(folder).errors} == {str(odd)}


@pytest.mark.parametrize(
    "name", ["calls.jsonl.2027-01-01", "app.log-20270101.gz", ".claude-trace/log.jsonl", "a.b"]
)
def test_rotated_and_linked_logs_in_a_folder_are_read(captures, save, tmp_path, name):
    save(lines(captures), f"elsewhere/{name}")
    folder = save(b"# POST /v1/messages", "logs/client.py").parent
    (folder / "linked").symlink_to(tmp_path / "elsewhere")
    (folder / "loop").symlink_to(folder)
    found = audit_files(folder)
    assert (len(found.mismatches), found.errors) == (3, [])


def test_an_archive_in_a_folder_is_an_error(captures, save):
    save(lines(captures[:1]), "logs/good.jsonl")
    [message] = messages(audit_files(save(b"\xfd7zXZ", "logs/old.jsonl.xz").parent))
    assert "Unpack it" in message


def test_bedrocks_binary_stream_asks_for_botocore(test_data, monkeypatch):
    monkeypatch.setitem(sys.modules, "botocore", None)
    found = audit_files(test_data / "saved-files" / "base64-event-stream.json")
    assert "pip install botocore" in messages(found)[0]


def test_a_cloudwatch_export_is_found_in_a_folder(captures, save):
    path = save(LOGS["cloudwatch export"](captures), "export/stream/000000.gz")
    save(b"Permission Check Successful", "export/aws-logs-write-test")
    assert gist(audit_files(path.parent.parent)) == gist(audit_files(path))


TURN = {"type": "assistant", "sessionId": "s", "message": {"role": "assistant"}}


@pytest.mark.parametrize(
    ("data", "advice"),
    [
        (lines([{"type": "summary"}, TURN, TURN]), "proxy --capture"),
        (b"2412:4:type;4:http;7:version;2:21#\nPOST /v1/messages\n", "hardump"),
        (
            lines(
                [litellm_records(TRAFFIC)[0] | {"messages": [{"content": "redacted-by-litellm"}]}]
            ),
            "turn_off_message_logging",
        ),
    ],
)
def test_a_format_with_no_verdict_is_named_once(save, data, advice):
    for name in "abc":
        folder = save(data, f"logs/{name}.jsonl").parent
    [message] = messages(audit_files(folder))
    assert advice in message
    assert message.endswith("Other files like it: 2")


def test_a_text_completion_is_skipped_and_counted(captures, save):
    url = "https://bedrock.test/model/anthropic.claude-v2:1/invoke"
    completion = {"request": {"url": url, "body": {"prompt": "Hi"}}, "response": {"body": {}}}
    found = audit_files(save(lines([captures[0], completion])))
    assert (found.totals["requests"], found.skipped, found.exit_code) == (1, 1, 0)


@pytest.mark.parametrize("stand_in", ["REQUEST-ID-XXX", "req_011CRtYtBnu8AxL7pDMXnNWB"])
def test_a_scrubbed_id_merges_no_calls_whatever_else_is_given(captures, save, stand_in):
    paths = []
    for number in range(3):
        again = copy.deepcopy(captures[0])
        again["response"]["headers"]["request-id"] = stand_in
        again["response"]["body"]["id"] = f"msg_{number}"
        paths.append(save(lines([again]), str(number)))
    for given in itertools.permutations([*paths, save(paths[1].read_bytes(), "copy")]):
        assert len(read(*given).exchanges) == 3


def test_equal_entries_with_a_scrubbed_id_were_each_paid_for(captures, save):
    captures[0]["response"]["headers"]["request-id"] = "**REDACTED**"
    paths = [save(lines(captures[:1] * 2), name) for name in "ab"]
    assert len(read(paths[0]).exchanges) == len(read(*paths).exchanges) == 2


def test_bedrocks_large_bodies_are_read_from_the_copy_of_the_bucket(captures, save):
    clean, records = audit_files(save(LOGS["bedrock"](captures))), bedrock_records(captures)
    for record, hour in zip(records[2:], ["09", "10"], strict=False):
        key = f"logs/{hour}/data/{record['requestId']}_input.json.gz"
        body = save(gzip.compress(lines([record["input"]["inputBodyJson"]])), f"copy/{key}")
        record["input"] = {"inputBodyS3Path": f"s3://bucket/prefix/{key}"}
    folder = save(gzip.compress(lines(records)), "copy/logs/10/a.json.gz").parents[2]
    assert gist(audit_files(folder)) == gist(clean)
    body.unlink()
    [message] = messages(audit_files(folder))
    assert f"s3://bucket/prefix/{key}" in message


def test_bedrocks_log_without_text_gives_the_bill_and_an_error(captures, save):
    counts = {"input": {"inputTokenCount": 10**6}, "output": {"outputTokenCount": 0}}
    record = bedrock_records(captures)[0] | counts | {"modelId": "global.anthropic.claude-opus-5-5"}
    throttled = record | {"requestId": "2", "errorCode": "ThrottlingException", "input": {}}
    other = record | {"modelId": "amazon.nova-lite-v1:0"}
    found = audit_files(save(lines([record, throttled, other])))
    assert (found.totals["requests"], found.totals["cost_usd"], found.skipped) == (2, 4, 1)
    assert messages(found) == ["the request's body was not captured"]


def test_a_refusal_that_bedrock_logs_without_its_reason_is_judged(captures, save):
    records = bedrock_records(captures)[:4]
    records[3] |= {"errorCode": "ValidationException", "output": None}
    [mismatch] = audit_files(save(lines(records))).mismatches
    assert (mismatch["line"], mismatch["cause"]) == (4, "system_rerendered")


def test_a_converse_stream_and_its_saved_images(captures, save):
    def record(number, history):
        image = {"image": {"source": {"s3Uri": f"s3://bucket/data/{number}_input_0.png"}}}
        thought = {"reasoningContent": {"signature": f"signature {number}"}}
        events = [
            {"messageStart": {"role": "assistant"}},
            {"contentBlockDelta": {"contentBlockIndex": 0, "delta": thought}},
            {"contentBlockStop": {"contentBlockIndex": 0}},
            {"messageStop": {"stopReason": "end_turn"}},
            {"metadata": {"usage": {"inputTokens": 7, "outputTokens": 3}}},
        ]
        return bedrock_records(captures)[number] | {
            "operation": "ConverseStream",
            "input": {
                "inputBodyJson": {"messages": [{"role": "user", "content": [image]}, *history]}
            },
            "output": {"outputBodyJson": events},
        }

    thought = {"reasoningContent": {"reasoningText": {"text": "", "signature": "signature 0"}}}
    later = [
        {"role": "assistant", "content": [thought]},
        {"role": "user", "content": [{"text": "?"}]},
    ]
    first, second = read(save(lines([record(0, []), record(1, later)]))).exchanges
    assert (first.input_tokens, first.output_tokens) == (7, 3)
    assert second.prefix_digest == first.full_digest


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_several_processes_give_what_one_does(recordings, save, monkeypatch, pack):
    small = sorted(recordings.glob("*.jsonl"))
    text = b"\n \n".join(path.read_bytes() for path in small[::2])
    large = save(pack(text + b"{cut\n" + text.strip()))
    given = [large, *small[1::2], save(b"1:4:type;" * 9000, "flows"), save(b"", "empty")]
    alone = audit_files(*given)
    assert len(alone.errors) == 2
    monkeypatch.setattr(files, "processes_for", lambda size: 3)
    monkeypatch.setattr(pieces, "PIECE_BYTES", 20_000)
    assert len(pieces.tasks({str(large): large.stat().st_size}, 3)) >= 3
    assert audit_files(*given) == alone


def rename(log):
    size = log.rename(log.with_suffix(".1")).stat().st_size
    log.write_bytes(b"\n" * size)
    os.utime(log, (0, 0))


def truncate(log):
    log.write_bytes(b"")


def grow(log):
    log.write_bytes(log.read_bytes() + b"\n")


@pytest.mark.parametrize("processes", [1, 2])
@pytest.mark.parametrize(("change", "problems"), [(rename, 1), (truncate, 1), (grow, 0)])
def test_a_log_rotated_under_the_reader_is_reported(
    captures, save, monkeypatch, processes, change, problems
):
    first, second = save(lines(captures), "first"), save(lines(captures), "second")
    monkeypatch.setattr(files, "processes_for", lambda size: processes)
    with files.CaptureFiles([str(first), str(second)]) as given:
        next(calls := given.calls(key="key"))
        change(second)
        list(calls)
    assert ["rotated" in message for _, message in given.problems] == [True] * problems


def test_a_worker_that_dies_is_an_error_and_no_verdict(captures, save, monkeypatch):
    monkeypatch.setattr(files, "processes_for", lambda size: 2)
    monkeypatch.setattr(shares, "_start_worker", sys.exit)
    result = run_audit(save(lines(captures)))
    assert result.exit_code == 2
    assert "was killed" in result.stderr


@pytest.mark.parametrize("duration", [-1, 10**23])
def test_an_impossible_duration_costs_only_its_entry(captures, save, duration):
    captures[0]["prefixwatch"] = {"duration_ns": duration}
    found = audit_files(save(lines(captures)))
    [error] = found.errors
    assert error["line"] == 1
    assert "duration_ns" in error["message"]
    assert found.totals["requests"] == len(captures) - 1


def test_a_link_to_a_missing_capture_is_an_error(tmp_path):
    (tmp_path / "calls.jsonl").symlink_to("gone")
    with CaptureFiles([str(tmp_path)]) as inputs:
        list(inputs.calls())
    assert [message for _, message in inputs.problems] == ["No such file or directory"]
