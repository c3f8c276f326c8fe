"""Captures made after public bug reports, through `audit`."""

from tests.support.field_cases import cases, unmet
from tests.support.findings import audit_files


def test_each_expectation_holds(test_data):
    found = cases(test_data)
    assert sum(len(expected) for _, expected in found) > 30
    assert [each for path, expected in found for each in unmet(path, expected)] == []


def test_a_diagnosis_that_names_both_system_and_tools_is_kept(test_data):
    [mismatch] = audit_files(test_data / "saved-files" / "both-differ.jsonl").mismatches
    assert mismatch["api_diagnosis"] == (
        "The `system` prompt and the `tools` list both differ from when this block was created."
    )
    assert mismatch["api_cause"] == "tool_set_changed"
