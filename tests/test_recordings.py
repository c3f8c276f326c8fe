"""Real API traffic, through `audit`."""

import json

from tests.support.findings import audit_files, run_audit

OUTCOMES = {"thinking_dropped": "dropped", "binding_400": "rejected"}
UNENFORCED = "pydantic-ai--binding-fable-5-1-unenforced.jsonl"
NOT_BOUND = "pydantic-ai--binding-opus-5-not-bound.jsonl"
REFUSED = "anthropic-sdk-python--runner-400.jsonl"


def expected(recordings):
    return json.loads((recordings / "expected.json").read_text())


def healthy(recordings):
    broken = {entry["file"] for entry in expected(recordings)} | {UNENFORCED, NOT_BOUND, REFUSED}
    return [path for path in sorted(recordings.glob("*.jsonl")) if path.name not in broken]


def test_each_expected_answer_alone_and_pooled(recordings):
    pooled = audit_files(*recordings.glob("*.jsonl"))
    assert len(pooled.mismatches) == len(expected(recordings)) + 1  # and the unenforced one
    for entry in expected(recordings):
        path = recordings / entry["file"]
        for found in (audit_files(path), pooled):
            [mismatch] = [
                m for m in found.mismatches if (m["file"], m["line"]) == (str(path), entry["line"])
            ]
            section = mismatch["first_changed"] and mismatch["first_changed"].split(".")[0]
            assert section == entry["first_changed"]
            assert mismatch["outcome"] == OUTCOMES[entry["api_verdict"]["type"]]
            assert mismatch["block_path"] == entry["block_in_request"]
            assert mismatch.get("producer_line") == entry["producing_line"]
            assert found.exit_code == 1


def test_an_edit_that_the_api_let_pass_in_silence(recordings):
    [mismatch] = audit_files(recordings / UNENFORCED).mismatches
    assert (mismatch["outcome"], mismatch["cause"]) == ("unreported", "system_rerendered")


def test_an_edit_on_a_model_that_does_not_bind(recordings):
    found = audit_files(recordings / NOT_BOUND)
    assert (found.mismatches, found.exit_code) == ([], 0)
    assert [warning["kind"] for warning in found.warnings] == ["latent_mismatch"]


def test_a_tool_result_sent_without_its_call(recordings):
    [warning] = audit_files(recordings / REFUSED).warnings
    assert (warning["kind"], warning["cause"]) == ("request_rejected", "tool_use_missing")


def test_healthy_traffic_alone_and_pooled(recordings):
    paths = healthy(recordings)
    assert len(paths) > 90
    for files in [*([path] for path in paths), paths]:
        found = audit_files(*files)
        assert (found.mismatches, found.warnings, found.exit_code) == ([], [], 0), files


def test_the_differing_text_is_shown(recordings):
    output = run_audit(recordings / "pydantic-ai--binding-fable-5-1-drop.jsonl").stdout
    assert "+You are a helpful assistant. Answer briefly. Today is 2026-09-01." in output
