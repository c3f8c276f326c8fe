"""`keep_text`: only the two calls that show an edit reach the disk, and `explain` shows it."""

import os
import stat
from contextlib import suppress

import anthropic
import pytest

import prefixwatch
from prefixwatch.auditing.kept import kept_lines
from prefixwatch.collector.hook import kept
from prefixwatch.core.exchange import REPORTING_BETA
from tests.support.simulated import API_KEY, DROP_BLOCK, MODEL

OUTCOMES = {
    "rejected": {"model": MODEL},
    "dropped": {"model": MODEL, "betas": [REPORTING_BETA], "extra_body": {"thinking": DROP_BLOCK}},
    "unreported": {"model": "claude-opus-5-5"},
}


@pytest.fixture
def folder(span_catcher, simulator, tmp_path):
    simulator.enforced = False
    prefixwatch.instrument(keep_text=tmp_path / "kept")
    return tmp_path / "kept"


def talk(claude, edit=lambda messages: None, topic="tides", **fields):
    """Three turns, the edit, and two more."""
    messages = []
    for turn in range(5):
        if turn == 3:
            edit(messages)
        messages.append({"role": "user", "content": f"Question {turn} on {topic}"})
        with suppress(anthropic.BadRequestError):
            ask = {"model": MODEL, "max_tokens": 99, "messages": messages} | fields
            content = claude.beta.messages.create(**ask).to_dict()["content"]
            messages.append({"role": "assistant", "content": content})


def clear(messages):
    messages[2]["content"] = "[cleared]\x1b[2J"


def request_ids(simulator):
    return [capture["response"]["headers"]["request-id"] for capture in simulator.captures]


@pytest.mark.parametrize("outcome", OUTCOMES)
def test_the_edit_is_shown_in_words(folder, claude, simulator, outcome):
    talk(claude, topic="healthy", **OUTCOMES[outcome])
    assert not folder.exists()
    talk(claude, clear, **OUTCOMES[outcome])

    assert kept_lines(folder, reversed(request_ids(simulator)))[1:] == [
        "  messages.2.content.0: message_edited",
        "  | -Question 1 on tides",
        "  | +[cleared]\\x1b[2J",
    ]
    # A request that is refused again is a new failure. One that carries on is not.
    files = list(folder.iterdir())
    assert len(files) == (2 if outcome == "rejected" else 1)
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    for file in files:
        assert stat.S_IMODE(file.stat().st_mode) == 0o600
        assert len(file.read_text().splitlines()) == 2
        assert "healthy" not in file.read_text()
        assert API_KEY not in file.read_text()


def test_a_long_removal_does_not_hide_what_replaced_it(folder, claude, simulator):
    talk(claude, clear, topic="a line\n" * 1000)
    *removed, more, added = kept_lines(folder, request_ids(simulator))[2:]
    assert (len(removed), more, added) == (4, "  | -...", "  | +[cleared]\\x1b[2J")


def test_a_change_that_is_allowed_keeps_nothing(folder, claude):
    talk(claude, lambda messages: messages[1]["content"].pop(0))
    talk(claude, lambda messages: messages.__delitem__(slice(2, None)))
    assert not folder.exists()


def test_a_gap_in_the_thinking_is_kept_on_the_apis_word(folder, claude, simulator):
    talk(claude, lambda messages: messages[3]["content"].pop(0), **OUTCOMES["dropped"])
    assert len(list(folder.iterdir())) == 1
    assert "predecessor_missing" in kept_lines(folder, request_ids(simulator))[1]


@pytest.mark.parametrize(("limit", "value"), [("MAX_FILES", 2), ("MAX_BYTES", 15_000)])
def test_the_oldest_go_first_and_other_files_stay(
    folder, claude, simulator, monkeypatch, limit, value
):
    monkeypatch.setattr(kept, limit, value)
    folder.mkdir()
    (folder / "notes.jsonl").write_text("Mine")
    for topic in "abcd":
        talk(claude, clear, topic, **OUTCOMES["dropped"])
    files = set(folder.iterdir()) - {folder / "notes.jsonl"}
    assert 0 < len(files) <= 2
    assert (folder / "notes.jsonl").exists()
    assert "-Question 1 on d" in kept_lines(folder, reversed(request_ids(simulator)))[2]


def test_an_old_file_goes_even_if_nothing_fails(folder, claude):
    folder.mkdir()
    (old := kept.kept_file(folder, "req_old")).touch()
    os.utime(old, (0, 0))
    talk(claude)
    assert not old.exists()


def test_what_is_missing_or_damaged_is_said(tmp_path):
    assert "No text was kept" in kept_lines(tmp_path, ["req_1", "../../etc/passwd"])[0]
    kept.kept_file(tmp_path, "req_1").write_text("{")
    assert "cannot be read" in kept_lines(tmp_path, ["req_1"])[0]


def test_a_folder_that_cannot_be_written_harms_no_call(folder, claude, simulator, caplog):
    folder.write_text("A file is in the way.")
    talk(claude, clear, **OUTCOMES["dropped"])
    assert [capture["response"]["status"] for capture in simulator.captures] == [200] * 5
    assert "cannot write" in caplog.text


def test_a_line_end_is_no_part_of_the_folders_name(span_catcher, claude, monkeypatch, tmp_path):
    monkeypatch.setenv("PREFIXWATCH_KEEP_TEXT", f"{tmp_path / 'kept'}\n")
    prefixwatch.instrument()
    talk(claude, clear, **OUTCOMES["dropped"])
    assert len(list((tmp_path / "kept").iterdir())) == 1
