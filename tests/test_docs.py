"""The manual's links, paths, commands and examples are real. Each test lists every fault."""

import ast
import builtins
import io
import json
import re
import shlex
import tomllib
from itertools import pairwise, takewhile
from urllib.parse import urlsplit

import click
import pytest
import yaml

import prefixwatch
from prefixwatch.cli import main
from prefixwatch.collector.call import Call
from prefixwatch.collector.captures.pieces import Piece
from prefixwatch.collector.captures.pieces import calls_in as captured_calls
from prefixwatch.core.models import load_rules
from prefixwatch.processors.prices import price_file
from tests.support.pages import PAGES, ROOT, blocks_of, tokens_of, transcript

SOURCE = "alerts app benchmarks collector core dashboards deploy docs processors simulator tests"
# The manual names these, but commands write them.
GENERATED = {"deploy/.env", "dashboards/prefixwatch/"}


def inline(page, kind):
    return [x for token in tokens_of(page) for x in token.children or [] if x.type == kind]


def examples(*languages):
    found = [(page, x) for page in PAGES for x in blocks_of(page) if x.language in languages]
    return [pytest.param(page, block.text, id=page.stem) for page, block in found]


def anchors(page):
    """As GitHub makes them from headings."""
    titles = [b.content for a, b in pairwise(tokens_of(page)) if a.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def resolves(page, link):
    url = urlsplit(link)
    target = (page.parent / url.path).resolve() if url.path else page
    return url.scheme or (target.exists() and (not url.fragment or url.fragment in anchors(target)))


def test_links_resolve():
    links = [(page, x.attrs["href"]) for page in PAGES for x in inline(page, "link_open")]
    links += [(page, x.attrs["src"]) for page in PAGES for x in inline(page, "image")]
    assert len(links) > 100
    assert [f"{page.name}: {link}" for page, link in links if not resolves(page, link)] == []


def test_source_paths_exist():
    pattern = rf"(?<![\w/.-])(?:\.ci|\.github|{SOURCE.replace(' ', '|')})/[\w./-]*(?:\*[\w./*-]*)?"
    paths = {
        (page.name, path)
        for page in PAGES
        for code in [x.content for x in inline(page, "code_inline")]
        for path in re.findall(pattern, code)
        if path not in GENERATED
    }
    assert len(paths) > 30
    assert sorted((name, path) for name, path in paths if not any(ROOT.glob(path))) == []


def command_lines(page):
    """The arguments of each `prefixwatch` command, and whether they are meant to be complete."""
    for block in blocks_of(page):
        if block.language == "console":
            lines = [command for command, _ in transcript(block.text)]
        else:
            lines = block.text.replace("\\\n", "").splitlines() if block.language == "sh" else []
        yield from ((arguments, True) for line in lines for arguments in calls_in(line))
    for code in inline(page, "code_inline"):
        # Prose often leaves out the program's name, as in `verify --wait 10m`.
        first, _, rest = code.content.partition(" ")
        short = first in main.commands and "--" in rest
        line = f"prefixwatch {code.content}" if short else code.content
        if "prefixwatch " in line:
            yield from ((arguments, False) for arguments in calls_in(line))


def calls_in(line):
    words = shlex.split(line, comments=True)
    if "prefixwatch" in words[:-1]:
        after = words[words.index("prefixwatch") + 1 :]
        yield list(takewhile(lambda word: word not in ("|", "&", "&&", ">"), after))


def parse(command, arguments, complete):
    """Raises click's error. No callback or converter runs, so files need not exist."""
    context = click.Context(command, **command.context_settings)
    given, left, _ = command.make_parser(context).parse_args(list(arguments))
    if isinstance(command, click.Group) and left:
        _, subcommand, left = command.resolve_command(context, left)
        return parse(subcommand, left, complete)
    if left:
        raise click.UsageError(f"Too many arguments: {left}")
    for parameter in command.params:
        value = given.get(parameter.name)
        values = [
            x for x in (value if isinstance(value, list | tuple) else [value]) if type(x) is str
        ]
        if complete and parameter.required and not values:
            raise click.MissingParameter(param=parameter, ctx=context)
        if isinstance(parameter.type, click.Choice):
            for choice in values:
                parameter.type.convert(choice, parameter, context)
    return None


def fault_in(arguments, complete):
    try:
        parse(main, arguments, complete)
    except click.UsageError as error:
        # Prose may name an option without giving it a value.
        if complete or "requires an argument" not in error.message:
            return error.format_message()
    return None


def test_commands_parse():
    lines = [(page.name, *line) for page in PAGES for line in command_lines(page)]
    assert len(lines) > 60
    faults = [(name, words, fault_in(words, complete)) for name, words, complete in lines]
    assert [fault for fault in faults if fault[-1]] == []


@pytest.mark.parametrize(
    "line",
    ["problem", "report --sense 7d", "report --format xml", "explain", "grafana push --uri x"],
)
def test_a_wrong_command_is_noticed(line):
    assert fault_in(line.split(), complete=True)


def needs_the_readers_code(source):
    """Whether it uses a name, other than `prefixwatch`, that it does not define."""
    used, defined = set(), {"prefixwatch", *dir(builtins)}
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Name):
            (used if isinstance(node.ctx, ast.Load) else defined).add(node.id)
        elif isinstance(node, ast.alias):
            defined.add(node.asname or node.name)
    return bool(used - defined)


@pytest.mark.parametrize(("page", "source"), examples("python"))
def test_python_runs_or_at_least_compiles(page, source, request, tmp_path, monkeypatch):
    code = compile(source, page.name, "exec")
    # The causes are shown as fragments, and `report_frames` asks a server.
    if page.stem == "causes" or "report_frames" in source or needs_the_readers_code(source):
        return
    monkeypatch.chdir(tmp_path)
    request.addfinalizer(prefixwatch.uninstrument)
    exec(code, {"prefixwatch": prefixwatch})


@pytest.mark.parametrize(("page", "text"), examples("toml"))
def test_toml_loads(page, text, tmp_path, monkeypatch):
    assert tomllib.loads(text)
    path = tmp_path / "example.toml"
    path.write_text(text)
    if page.stem == "costs":
        monkeypatch.setenv("PREFIXWATCH_PRICES", str(path))
        assert price_file.from_environment().prices
    elif page.stem == "attribution":
        monkeypatch.setenv("PREFIXWATCH_MODELS", str(path))
        # This goes around the cache, which other tests share.
        assert load_rules.__wrapped__()[0].checked


@pytest.mark.parametrize(("page", "text"), examples("json"))
def test_json_loads(page, text):
    assert json.loads(text)
    if page.stem == "audit":
        [(_, call)] = captured_calls(io.BytesIO(text.encode()), Piece("example.jsonl"))
        assert isinstance(call, Call)


@pytest.mark.parametrize(("page", "text"), examples("yaml"))
def test_yaml_loads(page, text):
    assert yaml.safe_load(text)
