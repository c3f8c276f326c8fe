"""Which recipe a finding gets. tests/integrations runs each one on its framework."""

from typing import Literal, get_args

import pytest

from prefixwatch.collector.frameworks import FRAMEWORKS
from prefixwatch.core.causes import Cause, WarningKind
from prefixwatch.core.exchange import Exchange
from prefixwatch.core.findings import CacheMiss, Mismatch
from prefixwatch.processors.advice.recipes import RECOVER, advise, all_recipes
from tests.support.recipes_page import PAGE, page

OWN, MAIN = "shop/trim.py:7 in trim", "shop/main.py:3 in main"
EDITING = "langchain ContextEditingMiddleware"
GENERAL = "The general fix."


def advised(cause, *frames, error_kind="", **fields):
    fields = {"reason": "", "outcome": "rejected", "incident": "", "block_path": ""} | fields
    mismatch = Mismatch(cause=cause, fix=GENERAL, blocks=1, **fields)
    exchange = Exchange(key=1, framework="langchain 1.7.1", frames=frames, error_kind=error_kind)
    advise(mismatch, exchange)
    return mismatch


@pytest.mark.parametrize(
    ("cause", "frames", "made_by", "has_recipe"),
    [
        ("tool_results_rewritten", [EDITING, OWN, "langchain"], "ContextEditingMiddleware", True),
        ("tool_results_rewritten", ["langchain", MAIN], "", False),
        ("message_edited", [EDITING, OWN, "langchain", MAIN], f"likely {OWN}", False),
        ("tail_kept", ["langchain", MAIN], "likely SummarizationMiddleware", True),
        ("tail_kept", [], "likely SummarizationMiddleware", True),
        ("rolling_truncation", ["langchain", OWN, EDITING], f"likely trim_messages or {OWN}", True),
        # A tool that calls the SDK itself builds its own history.
        ("tail_kept", [OWN, "langchain", MAIN], f"likely {OWN}", False),
        ("producer_unseen", ["langchain", OWN, "langchain"], "", False),
    ],
)
def test_what_made_it(cause, frames, made_by, has_recipe):
    mismatch = advised(cause, *frames)
    assert (mismatch.made_by, mismatch.fix != GENERAL) == (made_by, has_recipe)


def test_a_gateways_edit_is_not_blamed_on_the_framework():
    mismatch = advised("tail_kept", "langchain", edited_by="gateway")
    assert (mismatch.made_by, mismatch.fix) == ("", GENERAL)


def test_recovery_is_offered_only_for_the_400_that_it_gets_past():
    assert advised("tail_kept", MAIN, error_kind="binding").for_now == RECOVER
    assert not advised("tail_kept", MAIN, error_kind="thinking_modified").for_now
    assert not advised("tail_kept", MAIN, outcome="dropped").for_now


@pytest.mark.parametrize(("edit", "named"), [("tool_results_rewritten", True), (None, False)])
def test_a_cache_miss_goes_by_its_edit(edit, named):
    miss = CacheMiss(cause="prefix_edited", fix=GENERAL, missed_tokens=1, wasted_usd=1, edit=edit)
    advise(miss, Exchange(key=1, framework="deepagents 0.7", frames=(EDITING,)))
    assert (miss.made_by == "ContextEditingMiddleware") == (miss.fix != GENERAL) == named


def test_recipes_use_known_names():
    for recipe in all_recipes():
        assert set(recipe.frameworks) <= {framework.name for framework in FRAMEWORKS}
        assert {*recipe.causes, *recipe.causes_on_stack} <= {*get_args(Literal[Cause, WarningKind])}


def test_the_page_is_up_to_date():
    assert PAGE.read_text() == page(), "run `make recipes`"
