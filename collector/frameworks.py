"""The frameworks that prefixwatch knows, and how a stack or a `User-Agent` shows each."""

import re
from functools import lru_cache
from typing import NamedTuple


class Framework(NamedTuple):
    name: str
    """As findings and recipes call it."""
    distribution: str = ""
    """Whose installed version is the framework's."""
    packages: tuple[str, ...] = ()
    """Folders under an import root."""
    user_agent: str = ""
    """The product in `User-Agent` that comes with the framework's version."""


# A framework comes before those that it is built on, since the first that is found names the call.
FRAMEWORKS = (
    Framework("deepagents", "deepagents", ("deepagents",)),
    Framework("crewai", "crewai", ("crewai",)),
    Framework("google-adk", "google-adk", ("google/adk",), "google-adk"),
    Framework("openai-agents", "openai-agents", ("agents",), "Agents/Python"),
    Framework("strands-agents", "strands-agents", ("strands",), "strands-agents"),
    Framework("pydantic-ai", "pydantic-ai-slim", ("pydantic_ai",), "pydantic-ai"),
    Framework("llama-index", "llama-index-core", ("llama_index",), "llama-index"),
    Framework(
        "langchain",
        "langchain",
        ("langchain", "langchain_core", "langchain_anthropic", "langchain_aws", "langgraph"),
    ),
    Framework("litellm", "litellm", ("litellm",), "litellm"),
    Framework("vercel-ai", user_agent="ai"),
)

# These give no version, or that of an adapter.
_WITHOUT_VERSION = {
    "langchain-anthropic/": "langchain",
    "ai-sdk/": "vercel-ai",
    " strands-agents": "strands-agents",
}
_VERSION = r"[/ ](\d[\w.+-]{0,30})(?!\S)"
_MAX_USER_AGENT = 1000


def framework_of(user_agent: object) -> str:
    """Such as `pydantic-ai 2.85.0`. Nothing of the header is kept but a version."""
    return _framework_of(user_agent[:_MAX_USER_AGENT]) if isinstance(user_agent, str) else ""


@lru_cache(maxsize=256)
def _framework_of(user_agent: str) -> str:
    for framework in FRAMEWORKS:
        pattern = rf"(?<!\S){re.escape(framework.user_agent)}{_VERSION}"
        if framework.user_agent and (match := re.search(pattern, user_agent)):
            return f"{framework.name} {match[1]}"
    return next((name for mark, name in _WITHOUT_VERSION.items() if mark in user_agent), "")
