"""Reads field-cases/expected.json, and matches its expectations against `audit --json`.

The folder's README defines the format.
"""

import json
from fnmatch import fnmatchcase

import pytest

from tests.support.findings import audit_files

FINDINGS = ("mismatches", "warnings", "cache_misses")
_NOT_FIELDS = ("list", "count", "tolerance")


def cases(test_data):
    """Each case's file, with its expectations."""
    folder = test_data / "field-cases"
    listed = json.loads((folder / "expected.json").read_text())
    return [(folder / case["file"], case["expected"]) for case in listed]


def unmet(path, expectations):
    """The expectations that do not hold for this file, each with the entries that were found."""
    result = audit_files(path)
    return [
        (path.name, expectation, entries)
        for expectation in expectations
        if not _holds(expectation, entries := _entries(result, expectation["list"]))
    ]


def _entries(result, name):
    if name == "any":
        return [entry for each in FINDINGS for entry in getattr(result, each)]
    if name == "exit":
        return [{"code": result.exit_code}]
    return [result.totals] if name == "totals" else getattr(result, name)


def _holds(expectation, entries):
    fields = {name: value for name, value in expectation.items() if name not in _NOT_FIELDS}
    tolerance = expectation.get("tolerance", 0.001)
    count = sum(
        all(_matches(entry, name, value, tolerance) for name, value in fields.items())
        for entry in entries
    )
    return count == expectation["count"] if "count" in expectation else count > 0


def _matches(entry, name, wanted, tolerance):
    if isinstance(wanted, list):
        return any(_matches(entry, name, choice, tolerance) for choice in wanted)
    if name == "contains":
        return wanted in json.dumps(entry)
    found = entry.get(name)
    if isinstance(wanted, str):
        return isinstance(found, str) and fnmatchcase(found, wanted)
    return found == (pytest.approx(wanted, tolerance) if isinstance(wanted, float) else wanted)
