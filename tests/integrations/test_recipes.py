"""Each recipe on the real framework: it breaks, the finding names it, and the fix ends it."""

import os
import re
import subprocess

import pytest

from prefixwatch.auditing.audit import find
from prefixwatch.collector.builder import Builder
from prefixwatch.processors.advice.recipes import all_recipes
from prefixwatch.simulator import Simulator
from tests.integrations.hosting import APPS, BUILD, answer, host
from tests.support.cli import cli
from tests.support.proxied import proxy_to
from tests.support.server import get
from tests.support.simulated import API_KEY

APPLICATIONS = {
    "langchain": ("with_langchain",),
    "pydantic-ai": ("with_pydantic_ai",),
    "strands-agents": ("with_strands_agents",),
    "google-adk": ("with_google_adk",),
    "llama-index": ("with_llama_index", "llama-index"),
    "crewai": ("with_crewai", "crewai"),
    "litellm": ("with_litellm",),
    "openai-agents": ("with_litellm",),
}
BETAS = {"clear_tool_uses": "context-management-2025-06-27", "compact": "compact-2026-01-12"}

IN_PYTHON = [recipe for recipe in all_recipes() if recipe.frameworks != ("vercel-ai",)]
CASES = [(recipe, {}) for recipe in IN_PYTHON]
CASES += [(recipe, {"on_bedrock": True}) for recipe in IN_PYTHON if recipe.fix_on_bedrock]


def mismatches_and_warnings(exchanges):
    return [x for found in find(exchanges) for x in [*found.mismatches, *found.warnings]]


def check_named(recipe, fix, found):
    assert found
    assert [(x.cause, x.detail) for x in found if x.fix != fix] == []
    for finding in found:
        assert finding.framework.partition(" ")[0] == recipe.frameworks[0]
        assert recipe.feature in finding.made_by


def check_fixed(fix, exchanges, simulator):
    assert len(exchanges) == len(simulator.captures) > 1
    assert all(exchange.succeeded for exchange in exchanges)
    assert mismatches_and_warnings(exchanges) == []
    # The simulator asks for no beta, so this does. A fix that never shortens anything is no fix.
    replies = [str(capture["response"]["body"]) for capture in simulator.captures]
    if "clear_tool_uses" in fix:
        assert BETAS["clear_tool_uses"] in exchanges[-1].betas
        assert any("cleared_tool_uses" in reply for reply in replies)
    if "compact_" in fix or "Compaction()" in fix:
        assert BETAS["compact"] in exchanges[-1].betas
        assert any("Simulated summary" in reply for reply in replies)


@pytest.mark.parametrize(
    ("recipe", "arguments"),
    CASES,
    ids=["-".join([recipe.frameworks[0], recipe.name, *arguments]) for recipe, arguments in CASES],
)
def test_a_recipe(application, recipe, arguments):
    module, *_ = where = APPLICATIONS[recipe.frameworks[0]]
    app = application(*where)
    _, error, exchanges = app.run(recipe.name, fix="", **arguments)
    assert not error or "bound to a different conversation" in error, error
    found = mismatches_and_warnings(exchanges)
    check_named(recipe, recipe.fix_on_bedrock if arguments else recipe.fix, found)
    assert all(re.fullmatch(rf"{module}\.py:\d+ in \S+", x.call_site) for x in found)

    _, error, exchanges = app.run(recipe.name, fix=found[0].fix, **arguments)
    assert not error, error
    check_fixed(found[0].fix, exchanges, app.simulator)


def test_the_recipe_for_the_vercel_ai_sdk():
    def run(*fix):
        simulator, calls = Simulator(record=True, responder=answer), []
        with simulator.serve() as api, proxy_to(api, calls.append) as url:
            settings = {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": API_KEY}
            settings["NODE_PATH"] = str(BUILD / "typescript/node_modules")
            command = ["node", APPS / "with_vercel_ai.cjs", *fix]
            subprocess.run(command, env=os.environ | settings, check=True)
        return [x for call in calls for x in Builder("key").build(call)], simulator

    [recipe] = [recipe for recipe in all_recipes() if recipe not in IN_PYTHON]
    found = mismatches_and_warnings(run()[0])
    check_named(recipe, recipe.fix, found)
    check_fixed(found[0].fix, *run(found[0].fix))


def test_a_feature_on_the_stack_is_named_without_doubt(application):
    _, _, exchanges = application("with_langchain").run("context_editing", fix="")
    [mismatch] = mismatches_and_warnings(exchanges)
    assert mismatch.made_by == "ContextEditingMiddleware"
    assert re.fullmatch(r"langchain \d+\.\d+\.\d+", mismatch.framework)
    assert mismatch.call_site.endswith("in talk_async")
    assert mismatch.for_now == "prefixwatch run --recover, or prefixwatch.instrument(recover=True)"


def test_explain_shows_the_feature_the_fix_and_the_words(server, tmp_path):
    kept = str(tmp_path / "kept")
    with host("frameworks", "with_langchain", tmp_path, server.url) as app:
        app.run("context_editing", {"keep_text": kept}, fix="")
    server.pipeline.settle()
    [mismatch] = get(f"{server.url}/api/mismatches").json()["mismatches"]
    [problem] = get(f"{server.url}/api/problems").json()["problems"]
    for name in (mismatch["incident"], problem["id"]):
        said = cli("explain", name, "--server", server.url, PREFIXWATCH_KEEP_TEXT=kept)
        said = " ".join(said.split())
        assert "made by ContextEditingMiddleware" in said
        assert "langchain 1.7.1" in said
        assert "called from with_langchain.py:" in said
        assert "clear_tool_uses_20250919" in said
        assert "prefixwatch.instrument(recover=True)" in said
        assert "| +[cleared]" in said


def test_the_applications_own_middleware_is_the_likely_maker(application):
    _, _, exchanges = application("with_langchain").run("own_middleware")
    [mismatch] = mismatches_and_warnings(exchanges)
    assert re.fullmatch(r"likely with_langchain\.py:\d+ in .*\.redact", mismatch.made_by)


def test_deepagents_summarizes_in_silence(application):
    app = application("with_langchain")
    _, error, exchanges = app.run("stock_deepagents")
    assert not error, error
    assert any("tools" not in capture["request"]["body"] for capture in app.simulator.captures)
    assert exchanges[-1].framework.startswith("deepagents ")
    assert mismatches_and_warnings(exchanges) == []
