"""A problem as Markdown, for a ticket or a coding assistant."""

import re

from prefixwatch.core.money import usd
from prefixwatch.processors.queries.problem_model import ProblemDetail


def problem_markdown(problem: ProblemDetail, url: str = "") -> str:
    """`url` is the problem's page. Text from spans is set as code, so it stays text."""
    example = problem.example
    facts = {
        "Problem": f"{_code(problem.id)}, {problem.state}",
        "Kind": _code(problem.kind),
        "Service": _code(problem.service),
        "Environment": _code(problem.environment),
        "First seen": f"{problem.first_seen:%Y-%m-%d %H:%M} UTC {_code(problem.first_version)}",
        "Last seen": f"{problem.last_seen:%Y-%m-%d %H:%M} UTC",
        "Counted": _counted(problem),
        "Requests": f"{problem.requests:,}, of which {problem.rejected:,} got a 400",
        "Conversations": f"{problem.conversations:,}",
        "Cache waste": "unpriced" if problem.wasted_usd is None else usd(problem.wasted_usd),
        "First changed": _code(example.first_changed),
        "Detail": _code(example.detail),
        "Made by": _code(problem.made_by),
        "Framework": _code(problem.framework),
        "Called from": _code(problem.call_site),
        "Earlier turn called from": _code(problem.producer_call_site),
        "Example request": _code(example.request_id),
        "Example trace": _code(example.trace_id),
        "For now": _code(problem.for_now),
        "Link": url and f"<{url}>",
    }
    versions = [
        f"- {_code(each.version) or 'No version'}: {each.requests:,} requests; "
        f"own failures: {outcomes(each.own)}; inherited: {outcomes(each.inherited)}"
        for each in problem.versions
    ]
    sections = [
        f"## {_code(problem.title)} in {_code(problem.service) or 'an unnamed service'}",
        "\n".join(f"- **{name}:** {text.strip()}" for name, text in facts.items() if text),
        "### Fix",
        # A fix may quote a name from a span, which must not become a link or a tag.
        re.sub(
            r"(`[^`]*`)|([\[\]<>])", lambda m: m[1] or "\\" + m[2], " ".join(problem.fix.split())
        ),
        "### Deploys",
        "\n".join(versions),
        "### Check the fix",
        f"```sh\nprefixwatch verify {problem.id} --version NEW_VERSION --wait 10m\n```",
    ]
    return "\n\n".join(sections) + "\n"


def outcomes(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {outcome}" for outcome, count in counts.items()) or "0"


def _counted(problem: ProblemDetail) -> str:
    ends = (("from", problem.since), ("until", problem.until))
    limits = [f"{word} {time:%Y-%m-%d %H:%M %Z}" for word, time in ends if time]
    limits += [_code(f"{name}={value}") for name, value in problem.filters.items()]
    return ", ".join(limits) or "all that is stored"


def _code(text: str) -> str:
    text = " ".join(text.split())
    if "`" not in text:
        return text and f"`{text}`"
    fence = "`" * (max(map(len, re.findall("`+", text))) + 1)
    return f"{fence} {text} {fence}"
