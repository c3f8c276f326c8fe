"""Which code made a call, wherever the application and its libraries are installed."""

import asyncio
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib import import_module
from threading import Thread

import anthropic
import anyio
import httpx2
import pytest

from prefixwatch.collector.frameworks import framework_of
from prefixwatch.collector.hook import watching
from tests.support.simulated import API_KEY
from tests.support.wire import ASK, MESSAGE, mock_client

AGENT = """\
class Agent:
    def turn(self, run, *arguments, **fields):
        return run(*arguments, **fields)
"""
FRAMEWORK = """\
class TrimmingMiddleware:
    def wrap(self, run, *arguments, **fields):
        return run(*arguments, **fields)
"""


def answer(request):
    return httpx2.Response(200, json=MESSAGE)


@pytest.fixture
def calls():
    seen = []
    watching.attach(seen.append)
    yield seen
    watching.detach(seen.append)


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Writes a package with one module, and imports that. `marks` go in its dist-info."""
    before = set(sys.modules)

    def install(folder, package, source, **marks):
        root = tmp_path / folder
        (root / package).mkdir(parents=True)
        (root / package / "__init__.py").touch()
        (root / package / "agent.py").write_text(source)
        if marks:
            (info := root / f"{package}-1.2.dist-info").mkdir()
            (info / "RECORD").write_text(f"{package}/agent.py,,\n")
            (info / "METADATA").write_text(f"Name: {package}\nVersion: 1.2\n")
            for name, content in marks.items():
                (info / name.replace("_json", ".json")).write_text(content)
        monkeypatch.syspath_prepend(root)
        return import_module(f"{package}.agent")

    yield install
    for name in set(sys.modules) - before:
        if name.partition(".")[0] in ("support", "crewai", "agents"):
            del sys.modules[name]


@pytest.mark.parametrize(
    ("folder", "marks", "named", "is_application"),
    [
        ("home/ada/shop", {}, "", True),
        ("lib/site-packages", {"INSTALLER": "pip", "direct_url_json": "{}"}, "", True),
        ("lib/site-packages", {"INSTALLER": "pip"}, "", False),
        ("lib/site-packages", {"INSTALLER": "pip"}, "billing, support", True),
        ("lib/site-packages", {"INSTALLER": "conda", "direct_url_json": "{}"}, "", False),
        ("var/task", {"INSTALLER": "pip"}, "", False),
    ],
)
def test_the_site_is_the_applications_innermost_frame(
    calls, install, monkeypatch, folder, marks, named, is_application
):
    monkeypatch.setenv("PREFIXWATCH_APP_PACKAGES", named)
    agent = install(folder, "support", AGENT, **marks).Agent()
    agent.turn(mock_client(answer).messages.create, **ASK)
    [call] = calls
    expected = "support/agent.py:3 in Agent.turn" if is_application else "tests/collector/test_call"
    assert call.call_site.startswith(expected)
    assert (call.frames, call.framework) == ((call.call_site,), "")


def test_a_frameworks_part_and_the_applications_own_are_kept_in_order(calls, install):
    middleware = install("site-packages", "crewai", FRAMEWORK, INSTALLER="pip").TrimmingMiddleware()
    # An application may have a package with a framework's name.
    agent = install("shop", "agents", AGENT).Agent()
    middleware.wrap(agent.turn, mock_client(answer).messages.create, **ASK)
    [call] = calls
    own, part, outer = call.frames
    assert (own, part) == ("agents/agent.py:3 in Agent.turn", "crewai TrimmingMiddleware")
    assert outer.endswith("in test_a_frameworks_part_and_the_applications_own_are_kept_in_order")
    assert call.framework == "crewai 1.2"


def test_a_call_in_a_task_or_a_pool_has_the_site_that_started_it(calls):
    http = httpx2.AsyncClient(transport=httpx2.MockTransport(answer))
    create = anthropic.AsyncAnthropic(api_key=API_KEY, http_client=http).messages.create

    async def awaits():
        await create(**ASK)

    async def gathers():
        await asyncio.gather(create(**ASK), create(**ASK))

    async def uses_a_thread():
        await asyncio.to_thread(mock_client(answer).messages.create, **ASK)

    async def main():
        await asyncio.gather(awaits(), gathers(), uses_a_thread())

    def runs_a_loop_in_a_pool():
        with ThreadPoolExecutor() as pool:
            pool.submit(asyncio.run, create(**ASK)).result()

    asyncio.run(main())
    runs_a_loop_in_a_pool()
    functions = sorted(call.call_site.rpartition(".")[2] for call in calls)
    assert functions == ["awaits", "gathers", "gathers", "runs_a_loop_in_a_pool", "uses_a_thread"]


def test_a_reused_thread_of_anyio_has_each_callers_site(calls):
    call = partial(mock_client(answer).messages.create, **ASK)

    async def first():
        await anyio.to_thread.run_sync(call)

    async def second():
        await first()
        await anyio.to_thread.run_sync(call)

    asyncio.run(second())
    assert [call.call_site.rpartition(".")[2] for call in calls] == ["first", "second"]


def test_only_a_frameworks_thread_has_the_site_that_started_it(calls, install):
    middleware = install("site-packages", "crewai", FRAMEWORK, INSTALLER="pip").TrimmingMiddleware()
    for start in (middleware.wrap, lambda start: start()):
        thread = Thread(target=mock_client(answer).messages.create, kwargs=ASK)
        start(thread.start)
        thread.join()
    assert [bool(call.call_site) for call in calls] == [True, False]


def test_a_chain_of_tasks_keeps_a_bounded_stack(calls):
    async def again(times):
        if times:
            return await asyncio.create_task(again(times - 1))
        return mock_client(answer).messages.create(**ASK)

    asyncio.run(again(500))
    assert len(calls[0].frames) == 1


@pytest.mark.parametrize(
    ("user_agent", "framework"),
    [
        ("pydantic-ai/2.85.0", "pydantic-ai 2.85.0"),
        ("AsyncAnthropic/Python 2.25.0 strands-agents/1.72.0", "strands-agents 1.72.0"),
        ("Boto3/1.45.11 md/Botocore#1.45.11 strands-agents", "strands-agents"),
        ("langchain-anthropic/1.9.3", "langchain"),
        ("Agents/Python 0.30.0", "openai-agents 0.30.0"),
        ("ai/7.0.1 ai-sdk/provider-utils/5.0.0 runtime/node.js/22", "vercel-ai 7.0.1"),
        ("Anthropic/Python 2.25.0", ""),
        ("my ai helper", ""),
        (None, ""),
    ],
)
def test_a_user_agent_names_its_framework(user_agent, framework):
    assert framework_of(user_agent) == framework
