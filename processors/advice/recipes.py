"""Says what made a finding, and rewrites its fix for the framework that made the call."""

from functools import cache
from importlib.resources import files
from itertools import pairwise
from string import Template
from typing import Literal, get_args

import msgspec

from prefixwatch.core.causes import Edit, Rejection, Switch
from prefixwatch.core.exchange import Exchange
from prefixwatch.core.findings import CacheMiss, Mismatch, RequestWarning
from prefixwatch.core.frames import is_application
from prefixwatch.core.providers import BEDROCK

RECOVER = "prefixwatch run --recover, or prefixwatch.instrument(recover=True)"

# What the code between an application and the SDK can cause.
_MADE_BY_CODE = {
    *get_args(Literal[Edit, Switch, Rejection]),
    "thinking_stripped",
    "thinking_modified",
}


class Recipe(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    name: str
    """Of the function in tests/integrations/apps that runs it."""
    frameworks: tuple[str, ...]
    feature: str = ""
    """What in the framework does it. Empty where the application's own code does."""
    causes: tuple[str, ...] = ()
    """Causes and kinds of warning for which the feature is the likely reason."""
    causes_on_stack: tuple[str, ...] = ()
    """Those for which it is the reason only if it is on the call's stack."""
    fix: str
    fix_on_bedrock: str = ""
    """For a framework that has a class of its own for Bedrock's runtime."""


class _File(msgspec.Struct):
    sentences: dict[str, str]
    recipes: list[Recipe]


@cache
def all_recipes() -> list[Recipe]:
    text = files("prefixwatch.processors.advice").joinpath("recipes.toml").read_bytes()
    file = msgspec.toml.decode(text, type=_File)
    for recipe in file.recipes:
        recipe.fix = Template(recipe.fix).substitute(file.sentences)
        recipe.fix_on_bedrock = Template(recipe.fix_on_bedrock).substitute(file.sentences)
    return file.recipes


def advise(finding: Mismatch | RequestWarning | CacheMiss, exchange: Exchange) -> None:
    """Sets `made_by` and `for_now`, and may replace `fix`. `exchange` is as the caller sent it."""
    if isinstance(finding, Mismatch):
        if finding.outcome == "rejected" and exchange.error_kind == "binding":
            finding.for_now = RECOVER if exchange.frames else f"{RECOVER}, or the proxy's --recover"
        if finding.edited_by == "gateway":
            return
    if (cause := _cause(finding)) not in _MADE_BY_CODE:
        return
    recipe, on_stack = _find(cause, exchange)
    if recipe:
        on_bedrock = exchange.provider == BEDROCK
        finding.fix = (on_bedrock and recipe.fix_on_bedrock) or recipe.fix
    if recipe and on_stack:
        finding.made_by = recipe.feature
    elif suspects := [x for x in (recipe and recipe.feature, _own_function(exchange.frames)) if x]:
        finding.made_by = f"likely {' or '.join(suspects)}"


def _cause(finding: Mismatch | RequestWarning | CacheMiss) -> str:
    if isinstance(finding, CacheMiss):
        return finding.edit or ""
    if isinstance(finding, RequestWarning):
        return finding.cause or finding.kind
    return finding.cause


def _find(cause: str, exchange: Exchange) -> tuple[Recipe | None, bool]:
    """The recipe, and whether its feature is on the stack."""
    frames, framework = exchange.frames, exchange.framework.partition(" ")[0]
    if frames and is_application(frames[0]):
        return None, False  # the application called the SDK itself, as from inside a tool
    recipes = [recipe for recipe in all_recipes() if framework in recipe.frameworks]
    components = {frame.partition(" ")[2] for frame in frames if not is_application(frame)} - {""}
    for recipe in recipes:
        if recipe.feature in components and cause in recipe.causes + recipe.causes_on_stack:
            return recipe, True
    return next((recipe for recipe in recipes if cause in recipe.causes), None), False


def _own_function(frames: tuple[str, ...]) -> str:
    """The application's innermost frame, if a framework called it."""
    for frame, outer in pairwise(frames):
        if is_application(frame) and not is_application(outer):
            return frame
    return ""
