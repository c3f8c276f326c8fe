"""core/causes.py is the one list of names. The fixes and the docs must cover it exactly."""

import re
from pathlib import Path
from typing import get_args

import msgspec

from prefixwatch.core.causes import Cause, MissCause, Rejection, WarningKind
from prefixwatch.core.findings import CacheMiss, Mismatch, RequestWarning
from prefixwatch.processors.advice.cache_fixes import MISS_FIXES
from prefixwatch.processors.advice.fixes import CAUSE_FIXES, REJECTION_FIXES, WARNING_FIXES
from prefixwatch.processors.analysis.cache.wording import OpportunityKind
from prefixwatch.text.findings import mismatch_lines, warning_lines

DOCS = Path(__file__).parents[3] / "docs"


def documented(page):
    """The names that have a heading, or that open a row below a table's head."""
    text = re.sub(r"(?m)^.*\n\|---.*", "", (DOCS / page).read_text())
    subjects = re.findall(r"(?m)^(?:### .*|\| [^|]*)", text)
    return set(re.findall(r"`(\w+)`", " ".join(subjects)))


def test_every_name_has_a_fix():
    assert set(CAUSE_FIXES) == set(get_args(Cause))
    assert {*WARNING_FIXES, "latent_mismatch", "request_rejected"} == set(get_args(WarningKind))
    assert set(REJECTION_FIXES) == set(get_args(Rejection))
    assert set(MISS_FIXES) == set(get_args(MissCause))


def test_the_docs_explain_every_name_and_no_other():
    assert documented("causes.md") == {
        *get_args(Cause),
        *get_args(WarningKind),
        *get_args(Rejection),
    }


def test_the_docs_explain_every_miss_and_opportunity():
    assert {*get_args(MissCause), *get_args(OpportunityKind)} <= documented("costs.md")


def test_a_name_from_a_newer_version_is_still_shown():
    named = {"cause": "moon_phase", "fix": "Wait."}
    mismatch = named | {"reason": "r", "outcome": "dropped", "incident": "1", "blocks": 1}
    mismatch |= {"block_path": "p", "edits": [{"path": "q", "cause": "tide", "detail": ""}]}
    shown = "\n".join(mismatch_lines(msgspec.convert(mismatch, Mismatch)))
    assert "moon_phase" in shown
    assert "q (tide)" in shown
    warning = msgspec.convert(named | {"kind": "eclipse"}, RequestWarning)
    assert "moon_phase" in "\n".join(warning_lines(warning))
    miss = msgspec.convert(named | {"missed_tokens": 1, "wasted_usd": None}, CacheMiss)
    assert miss.cause == "moon_phase"
