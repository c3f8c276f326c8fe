"""What people read about problems. Each message has the shape of any other notification."""

from collections import Counter
from collections.abc import Sequence

from prefixwatch.alerts.notifier.evaluator import Alert
from prefixwatch.alerts.notifier.messages import Json, notification, resolved
from prefixwatch.alerts.rules import PROBLEM

MOST_LISTED = 12


def news_message(key: str, news: Sequence[tuple[str, Json]], public_url: str) -> Json:
    """`news` has a word such as "regressed" for each alert, the most urgent first."""
    word, alert = news[0]
    if len(news) > 1:
        alerts = [each for _, each in news]
        services = {each["labels"]["service"] for each in alerts}
        causes = Counter(each["labels"]["cause"] for each in alerts).most_common(3)
        summary = f"{len(news):,} problems in {len(services):,} of your services: "
        summary += ", ".join(f"{cause} ({count:,})" for cause, count in causes)
        lines = [f"{word.capitalize()}: {each['annotations']['summary']}" for word, each in news]
        texts = {"summary": summary, "description": _listed(lines)}
        alert = _digest(texts, alert["labels"]["severity"], public_url)
        word = word if len({word for word, _ in news}) == 1 else "failing"
    return _message(key, word, alert, public_url)


def ending_message(
    key: str, ended: Sequence[tuple[str, str, Alert | None]], now: float, public_url: str
) -> Json:
    """`ended` has each problem's summary as people heard it, its id, and its row if it has one."""
    lines = [f"{summary}: {_ending(problem, alert)}" for summary, problem, alert in ended]
    texts = {"summary": f"{len(ended):,} problems", "description": _listed(lines)}
    if len(ended) == 1:
        summary, problem, alert = ended[0]
        texts = {"summary": summary, "description": _ending(problem, alert)}
        texts |= {"problem_url": f"{public_url}/problems/{problem}"} if alert else {}
    [digest] = resolved([_digest(texts, "info", public_url)], now)
    return _message(key, "resolved", digest, public_url)


def _ending(problem: str, alert: Alert | None) -> str:
    if alert is None:
        return f"Problem {problem} is gone: its failures have another cause, or have been deleted."
    version = alert.row["resolved_in"]
    return f"Problem {problem} is resolved{f' in {version}' if version else ''}."


def _digest(texts: dict[str, str], severity: str, public_url: str) -> Json:
    links = {
        "problem_url": f"{public_url}/",
        "runbook_url": f"{public_url}/runbooks/{PROBLEM.slug}",
    }
    return {
        "status": "firing",
        "labels": {"alertname": PROBLEM.name, "severity": severity},
        "annotations": links | texts,
        "generatorURL": f"{public_url}/",
    }


def _message(key: str, word: str, alert: Json, public_url: str) -> Json:
    level = f" {alert['labels']['severity']}" if alert["status"] == "firing" else ""
    title = f"[{word.upper()}{level}] {alert['annotations']['summary']}"
    return notification(key, [alert], 0, public_url) | {"title": title}


def _listed(lines: list[str]) -> str:
    more = [f"And {len(lines) - MOST_LISTED:,} more."] * (len(lines) > MOST_LISTED)
    return "\n".join([line[:220] for line in lines[:MOST_LISTED]] + more)
