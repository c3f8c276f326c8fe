"""Problems, resolutions and verdicts as text for a terminal."""

import re
import textwrap
from collections.abc import Mapping
from datetime import UTC, datetime
from urllib.parse import parse_qs, unquote, urlsplit

from prefixwatch.core.counts import counted
from prefixwatch.core.money import usd
from prefixwatch.processors.queries.markdown import outcomes
from prefixwatch.processors.queries.problem_model import (
    Problem,
    ProblemDetail,
    ProblemList,
    Verification,
)
from prefixwatch.text.findings import labelled, one_line, printable
from prefixwatch.text.table import table

_MOST_NAMED = 5
_VERDICTS = {"clean": "Clean", "failing": "Failing", "too_early": "Too early to say"}


def is_problem_id(text: str) -> bool:
    return bool(re.fullmatch("p[0-9a-f]{1,12}", text.lower()))


def id_in(text: str) -> str:
    """The id in a link to the page or to Grafana. Any other text is the id itself."""
    if not (text := text.strip()):
        return "-"
    if not re.match("https?://[^][]+$", text):
        return text
    link = urlsplit(text)
    for name in ("request", "var-problem", "var-incident"):
        if values := parse_qs(link.query).get(name):
            return values[0]
    return unquote(link.path.rstrip("/").rpartition("/")[2]) or text


def problem_table(listing: ProblemList) -> str:
    head = ["ID", "STATE", "SERVICE", "ENVIRONMENT", "KIND", "CAUSE", "VERSIONS", "LAST SEEN"]
    rows = [[*head, "REQUESTS", "400s", "WASTED"]]
    for each in listing.problems:
        names = [each.id, each.state, each.service or "-", each.environment or "-", each.kind]
        figures = [f"{each.requests:,}", f"{each.rejected:,}", _waste(each)]
        rows.append([*names, each.title, _failing_versions(each), _time(each.last_seen), *figures])
    limits = _limits(listing.since, listing.until, listing.filters)
    lines = [f"{counted(listing.total, 'problem')} {limits}. Times are in UTC.", ""]
    lines += [*table(rows, len(head)), ""]
    if listing.next:
        lines.append(f"{listing.total - int(listing.next):,} more: add --after {listing.next}.")
    if latent := listing.latent:
        lines.append(
            f"{latent.share:.1%} of conversations on models that do not check yet "
            f"({latent.affected:,} of {latent.conversations:,}) will break on one that does:"
        )
        lines += [
            one_line(f"  {each.conversation_share:6.1%} in {each.service}: {each.title}")
            for each in listing.problems
            if each.conversation_share is not None
        ]
    lines.append(f"To see the edit and its fix: prefixwatch explain {listing.problems[0].id}")
    return "\n".join(lines)


def problem_text(problem: ProblemDetail, outline: str = "") -> str:
    """`outline` is of the example request."""
    example, share = problem.example, problem.conversation_share
    began = f"{_time(problem.first_seen)} UTC"
    began += f" in version {problem.first_version}" * bool(problem.first_version)
    tenants = [f"{each.tenant} ({each.requests:,})" for each in problem.by_tenant]
    stuck = [each.conversation for each in problem.stuck]
    failing = f"{counted(problem.requests, 'request')} in "
    failing += counted(problem.conversations, "conversation")
    failing += f", {problem.rejected:,} refused with a 400" * bool(problem.rejected)
    ids = (example.request_id, example.conversation and f"conversation {example.conversation}")
    code = filter(None, (problem.call_site, problem.framework))
    earlier = problem.producer_call_site
    lines = [
        one_line(f"Problem {problem.id}: {problem.kind}, {problem.title}"),
        *labelled(
            [
                ("state", _state(problem)),
                ("service", _where(problem)),
                ("seen", f"from {began}, last at {_time(problem.last_seen)} UTC"),
                ("failing", failing),
                ("will break", f"{share:.1%} of conversations, on upgrade" if share else None),
                ("wasted", _waste(problem) if problem.wasted_usd != 0 else None),
                ("tenants", _some(tenants, problem.tenants)),
                ("stuck on 400s", _some(stuck, problem.stuck_conversations)),
                ("example", ", ".join(filter(None, ids))),
                ("changed", " - ".join(filter(None, (example.first_changed, example.detail)))),
                ("made by", problem.made_by),
                ("called from", ", through ".join(code)),
                ("earlier turn", earlier if earlier != problem.call_site else None),
                ("fix", problem.fix),
                ("for now", problem.for_now),
            ]
        ),
        "",
        *(f"  {line}" for line in _version_table(problem)),
    ]
    if outline:
        lines += ["", textwrap.indent(outline, "  ")]
    return printable("\n".join(lines))


def resolution_text(problem: ProblemDetail) -> str:
    text = f"{problem.id} ({problem.title} in {_where(problem)}) is {_state(problem)}."
    if problem.state == "regressed":
        text += f" Version {problem.resolved_in} or a later one has failures of its own."
    elif problem.resolved_in not in ("", *(each.version for each in problem.versions)):
        newest = problem.versions[-1].version or "unnamed"
        text += (
            f" {problem.resolved_in} is not among the deploys seen since it began. "
            f"Unless you rolled back to it, failures in the newest, {newest}, will not reopen it."
        )
    return one_line(text)


def verification_text(result: Verification) -> str:
    subject = " ".join(filter(None, (result.service, result.version)))
    subject += f", for {result.problem}" * bool(result.problem)
    lines = [f"{_VERDICTS[result.verdict]}: {subject}: {result.reason}."]
    if result.inherited:
        lines.append(
            f"It has {counted(result.inherited, 'inherited failure')}, in conversations that began "
            "on another deploy."
        )
    if result.unexplained:
        lines.append(
            f"{counted(result.unexplained, 'conversation')} could not be judged: "
            "`prefixwatch problems` says why."
        )
    lines += [
        f"New in this version: {each.id}, {each.kind}, {each.title}: "
        f"{counted(each.requests, 'request')}."
        for each in result.new_problems
    ]
    return "\n".join(map(one_line, lines))


def _version_table(problem: Problem) -> list[str]:
    rows = [
        [each.version or "-", f"{each.requests:,}", outcomes(each.own), outcomes(each.inherited)]
        for each in problem.versions
    ]
    return table([["VERSION", "REQUESTS", "OWN FAILURES", "INHERITED"], *rows])


def _failing_versions(problem: Problem) -> str:
    """The deploys with the most failures, each with its count."""
    counts = [(each.failures, each.version or "-") for each in problem.versions]
    worst = [f"{name} ({count:,})" for count, name in sorted(counts, reverse=True) if count]
    return ", ".join(worst[:2]) + f", +{len(worst) - 2}" * (len(worst) > 2)


def _state(problem: Problem) -> str:
    if problem.snoozed_until:
        return f"snoozed until {_time(problem.snoozed_until)} UTC"
    if problem.state == "resolved" and problem.resolved_in:
        return f"resolved in {problem.resolved_in}"
    return problem.state


def _where(problem: Problem) -> str:
    service = problem.service or "an unnamed service"
    return f"{service} ({problem.environment})" if problem.environment else service


def _waste(problem: Problem) -> str:
    partly = problem.unpriced_requests and problem.wasted_usd is not None
    return usd(problem.wasted_usd) + " + unpriced" * bool(partly)


def _some(names: list[str], total: int) -> str:
    more = total - min(len(names), _MOST_NAMED)
    return ", ".join(names[:_MOST_NAMED]) + f" and {more:,} more" * (more > 0)


def _limits(since: datetime | None, until: datetime | None, filters: Mapping[str, str]) -> str:
    ends = [f"{word} {_time(time)}" for word, time in (("since", since), ("until", until)) if time]
    chosen = "".join(f", {name} {value}" for name, value in filters.items())
    return one_line((" ".join(ends) or "in all that is stored") + chosen)


def _time(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M}"
