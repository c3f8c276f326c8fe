"""However captures are saved they give the same findings, and bad input is named."""

import copy
import gzip
import json

import pytest
from click.testing import CliRunner

from prefixwatch.cli import main, reading
from prefixwatch.collector.captures import bodies, formats
from tests.support.findings import audit_files, run_audit
from tests.support.saved import SAVERS, broken_traffic, har, lines, vcrpy

DIFF = "+Today is Tuesday."


@pytest.fixture(scope="module")
def captures():
    return broken_traffic()


@pytest.fixture
def save(tmp_path):
    def save(data, name="capture"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(data)
        return tmp_path / name

    return save


def places(found):
    return [mismatch["line"] for mismatch in found.mismatches]


def errors(found):
    return [(error["line"], error["message"]) for error in found.errors]


@pytest.mark.parametrize("chunk", [2**20, 1000])
@pytest.mark.parametrize("way", SAVERS)
def test_each_way_of_saving_gives_the_clean_findings(captures, save, way, chunk, monkeypatch):
    clean = audit_files(save(lines(captures)))
    assert (places(clean), len(clean.cache_misses), clean.exit_code) == ([4, 5, 6], 1, 1)
    monkeypatch.setattr(formats, "_CHUNK_BYTES", chunk * 20 if way == "cr" else chunk)
    path = save(SAVERS[way](captures))
    assert audit_files(path) == clean
    assert DIFF in run_audit(path).stdout


def test_copies_with_no_request_id_count_once_however_saved(captures, save):
    captures = copy.deepcopy(captures)
    for capture in captures:
        del capture["response"]["headers"]["request-id"]
    ways = ["lines", "crlf", "laid out", "har", "loose", "ruby"]
    found = audit_files(*(save(SAVERS[way](captures), way) for way in ways))
    assert (found.totals["requests"], places(found)) == (6, [4, 5, 6])


def test_one_request_id_on_every_response_hides_nothing(captures, save):
    captures = copy.deepcopy(captures)
    for capture in captures:
        capture["response"]["headers"]["request-id"] = "req_test"
    found = audit_files(save(lines(captures)))
    assert (found.totals["requests"], places(found)) == (6, [4, 5, 6])


def test_blank_lines_keep_their_numbers(captures, save):
    assert places(audit_files(save(b"\n" + lines(captures, "\n \r\n")))) == [8, 10, 12]


@pytest.mark.parametrize("way", ["lines", "har", "gzip", "utf-16"])
def test_standard_input_shows_the_diff(captures, way):
    result = CliRunner().invoke(main, ["audit", "-"], input=SAVERS[way](captures))
    assert result.exit_code == 1
    assert "<stdin>:4" in result.stdout
    assert DIFF in result.stdout


def test_a_folder_is_one_pool_and_its_other_files_are_passed_over(captures, save, tmp_path):
    save(har(captures[3:]), "a/late.har")
    save(gzip.compress(vcrpy(captures[:3])), "b/early.yaml.gz")
    for name in ("README.md", ".git/x.json", "package.json", "compose.yml"):
        save(b'{"name": "x"}', name)
    result = run_audit(tmp_path)
    assert result.exit_code == 1
    assert DIFF in result.stdout
    assert result.stderr.count("holds no captures") == 2


def test_other_traffic_is_skipped_and_counted(captures, save):
    others = [
        {"request": {"method": "GET", "url": "https://example.com/"}, "time": "whenever"},
        {"request": {"url": "https://api.openai.com/v1/chat/completions", "body": {}}},
        {"request": {"url": "https://chat.example/channels/1/messages", "body": {"text": "hi"}}},
    ]
    found = audit_files(save(lines(captures + others)))
    assert (found.skipped, found.totals["requests"], found.exit_code) == (3, 6, 1)
    only = audit_files(save(lines(others)))
    assert (errors(only), only.exit_code) == ([(0, "no Claude request was found")], 2)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (b'{"request": {"body": {"messages": [{"ro', "cut off"),
        (b"Traceback (most recent call last):", "malformed"),
        (b'{"hello": 1}', "neither"),
        (b"42", "not a capture"),
        (b"[]", "not a capture"),
        (b'{"request": {"url": "https://api.anthropic.com/v1/messages"}}', "not captured"),
        (b'{"request": {"body": "{\\"messages\\": [{"}}', "cut off"),
        (b'{"request": {"body": {}}, "time": "01/02/2027"}', "01/02/2027"),
        (b'{"request": {"body": {}}, "response": {"status": "fine"}}', "HTTP status"),
        (b'{"request": {"body": {}}, "response": {"status": "inf"}}', "HTTP status"),
        (b'{"request": {"body_base64": "H4sIbm90IGd6aXAgYXQgYWxs"}}', "not valid gzip"),
        (b'{"request": {"body": ' + b"[" * 10**6 + b"]" * 10**6 + b"}}", "nested"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_line_is_named_and_the_rest_audited(captures, save, line, message):
    path = save(line + b"\n" + lines(captures[:2]) + line + b"\n" + lines(captures[2:]))
    found = audit_files(path)
    assert (places(found), found.exit_code) == ([6, 7, 8], 2)
    assert [number for number, text in errors(found) if message in text] == [1, 4]
    assert f"Error: {path}:4: " in run_audit(path).stderr


@pytest.mark.parametrize("way", ["lines", "gzip", "array", "laid out", "har", "utf-16", "go"])
def test_a_cut_off_file_gives_what_it_has(captures, save, way):
    whole, shorter = (len(SAVERS[way](some)) for some in (captures, captures[:5]))
    found = audit_files(save(SAVERS[way](captures)[: shorter + (whole - shorter) // 4]))
    assert (places(found), found.exit_code) == ([4, 5], 2)


def test_a_broken_entry_in_a_laid_out_file_costs_only_itself(captures, save):
    found = audit_files(save(har(captures).replace(b'"time": 812.5', b'"time": oops', 1)))
    assert (places(found), found.totals["requests"]) == ([4, 5, 6], 5)
    assert [number for number, _ in errors(found)] == [1]


@pytest.mark.parametrize("data", [b"", b"[]", b"PK\3\4\0\0\0\0", None])
def test_json_is_printed_even_when_nothing_can_be_read(save, tmp_path, data):
    found = audit_files(tmp_path / "missing" if data is None else save(data))
    assert (found.mismatches, len(found.errors), found.exit_code) == ([], 1, 2)


def test_yaml_bombs_are_refused_and_tags_are_not_run(save, tmp_path):
    levels = [f"  a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]" for n in range(30)]
    for text, message in [
        ("\n".join(["- a0: &a0 lol", *levels]), "aliases"),
        ("- &a [*a]", "contains itself"),
        ("- " + "[" * 100_000, "nest"),
        (f"- !!python/object/apply:os.mkdir ['{tmp_path}/ran']", "not a capture"),
    ]:
        [(_, error)] = errors(audit_files(save(f"interactions:\n{text}".encode())))
        assert message in error
    assert not (tmp_path / "ran").exists()


def test_what_is_over_the_size_limit_is_refused(captures, save, monkeypatch):
    monkeypatch.setattr(formats, "_CHUNK_BYTES", 1000)
    monkeypatch.setattr(formats, "MAX_ENTRY_BYTES", 100_000)
    monkeypatch.setattr(bodies, "MAX_ENTRY_BYTES", 100_000)
    huge = copy.deepcopy(captures[0])
    huge["response"]["body"] = " " * 200_000
    for saver in (lines, vcrpy):
        found = audit_files(save(saver([huge, *captures])))
        assert places(found) == [5, 6, 7]
        assert [number for number, text in errors(found) if "larger than" in text] == [1]


def test_github_annotations_are_escaped_and_leave_json_alone(captures, save):
    path = save(lines(captures) + b"oops\n", "a,b\n::x.jsonl")
    result = run_audit("--github", "--json", path)
    assert json.loads(result.stdout)["mismatches"]
    mismatch, problem = [line for line in result.stderr.splitlines() if line.startswith("::error")]
    assert "a%2Cb%0A%3A%3Ax.jsonl,line=4,title=prefix_binding_mismatch%3A system_re" in mismatch
    assert "Tuesday" not in mismatch
    assert ",line=7," in problem
    assert not any(line.startswith("::x") for line in result.stderr.splitlines())


def test_a_long_run_shows_progress(captures, save, monkeypatch):
    path = save(lines(captures))
    assert run_audit(path).stderr == ""
    monkeypatch.setattr(reading, "LOG_SECONDS", 0)
    assert run_audit(path).stderr.startswith("Read ")


def test_an_unreadable_response_is_named_and_its_request_audited(captures, save):
    captures = copy.deepcopy(captures)
    captures[4]["response"]["body"] = json.dumps(captures[4]["response"]["body"])[:99]
    found = audit_files(save(lines(captures)))
    assert (places(found), [line for line, _ in errors(found)]) == ([4, 5, 6], [5])


def test_with_nothing_read_only_the_error_is_printed(tmp_path):
    result = run_audit(tmp_path / "missing")
    assert (result.exit_code, result.stdout) == (2, "")
    assert "missing" in result.stderr
