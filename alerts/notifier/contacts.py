"""Posts a notification to a webhook, to Slack or to PagerDuty."""

import html
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from urllib.parse import urlsplit

import msgspec
import requests
from xxhash import xxh3_128_hexdigest

from prefixwatch.alerts.notifier.messages import Json, links
from prefixwatch.alerts.rule import Rule
from prefixwatch.alerts.rules import rules_for
from prefixwatch.alerts.settings import Alerting
from prefixwatch.core.server.listen import is_loopback

TIMEOUT_SECONDS = 5


class Unreachable(Exception):
    """The contact takes nothing now. The message holds no URL."""


class Refused(Exception):
    """The contact did not take this body."""


@dataclass(frozen=True)
class Contact:
    kind: str
    url: str = field(repr=False)
    convert: Callable[[Json], Json] = field(repr=False)

    @property
    def rules(self) -> tuple[Rule, ...]:
        return rules_for(self.kind)

    def send(self, notification: Json) -> None:
        session = requests.Session()
        session.trust_env = not is_loopback(urlsplit(self.url).hostname or "")  # HTTPS_PROXY
        try:
            with (
                session,
                session.post(
                    self.url,
                    data=msgspec.json.encode(self.convert(notification)),
                    headers={"Content-Type": "application/json"},
                    timeout=TIMEOUT_SECONDS,
                    allow_redirects=False,  # following one would turn the POST into a GET
                    stream=True,
                ) as response,
            ):
                status = response.status_code
        except requests.RequestException as error:
            raise Unreachable(type(error).__name__) from None
        if not 200 <= status < 300:
            raise (Refused if status in (400, 413, 422) else Unreachable)(f"it answered {status}")


def contacts(alerting: Alerting) -> list[Contact]:
    found = []
    if alerting.webhook:
        found.append(Contact("webhook", alerting.webhook, dict))
    if alerting.slack:
        found.append(Contact("slack", alerting.slack, _slack))
    if key := alerting.pagerduty_key:
        found.append(Contact("pagerduty", alerting.pagerduty_url, partial(_pagerduty, key)))
    return found


def _slack(notification: Json) -> Json:
    """Users' text goes in plain-text blocks, where it can mention nobody and link nowhere."""
    texts = notification["alerts"][0]["annotations"]
    pages = [f"<{url}|{name}>" for name, url in links(texts).items()]
    return {
        "text": html.escape(notification["title"][:1000], quote=False),
        "mrkdwn": False,
        "blocks": [
            {"type": "header", "text": _plain(notification["title"], 150)},
            {"type": "section", "text": _plain(texts["description"], 3000)},
            {"type": "context", "elements": [{"type": "mrkdwn", "text": " · ".join(pages)}]},
        ],
    }


def _plain(text: str, limit: int) -> Json:
    cut = text if len(text) <= limit else text[: limit - 1] + "…"
    return {"type": "plain_text", "text": cut, "emoji": False}


def _pagerduty(key: str, notification: Json) -> Json:
    """An event of the Events API v2. A group is one PagerDuty alert while that stays open."""
    alert = notification["alerts"][0]
    labels, texts = alert["labels"], alert["annotations"]
    details = {name: text[:4000] for name, text in (labels | texts).items()}
    return {
        "routing_key": key,
        "event_action": "trigger",
        "dedup_key": xxh3_128_hexdigest(notification["groupKey"].encode()),
        "client": "prefixwatch",
        "client_url": alert["generatorURL"],
        "links": [{"href": url, "text": name} for name, url in links(texts).items()],
        "payload": {
            "summary": f"{labels['alertname']}: {texts['summary']}"[:1024],
            "source": labels["service"][:255] or "prefixwatch",
            "severity": labels["severity"],
            "custom_details": details,
        },
    }
