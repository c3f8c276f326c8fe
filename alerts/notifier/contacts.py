"""Posts a notification to a webhook, to Slack or to PagerDuty."""

import html
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from urllib.parse import unquote, urlsplit

import msgspec
import requests
from xxhash import xxh3_128_hexdigest

from prefixwatch.alerts.notifier.messages import Json, links
from prefixwatch.alerts.rule import Rule
from prefixwatch.alerts.rules import rules_for
from prefixwatch.alerts.settings import Alerting
from prefixwatch.core.server.listen import is_loopback

TIMEOUT_SECONDS = 5
QUOTED_CHARACTERS = 200


class Undelivered(Exception):
    """The message has the contact's own words, and none of its secrets."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.body_only = status in (400, 413, 422)
        """It refused this body, and may take another."""
        self.lasting = 300 <= status < 500 and status not in (408, 429)
        """Waiting is unlikely to help."""


@dataclass(frozen=True)
class Contact:
    kind: str
    url: str = field(repr=False)
    convert: Callable[[Json], Json] = field(repr=False)
    key: str = field(default="", repr=False)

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
                if not 200 <= (status := response.status_code) < 300:
                    said = self._quoted(next(response.iter_content(4096), b""))
                    raise Undelivered(f"it answered {status}{': ' * bool(said)}{said}", status)
        except requests.RequestException as error:
            raise Undelivered(f"it did not answer ({type(error).__name__})") from None

    def _quoted(self, answer: bytes) -> str:
        """An error page often repeats the URL that was asked for, which is the secret."""
        text = answer.decode(errors="replace")
        url = urlsplit(self.url)
        secrets = re.split("[/?&=]", f"{url.path}?{url.query}") if not self.key else [self.key]
        for secret in sorted([*secrets, url.password or ""], key=len, reverse=True):
            for form in {secret, unquote(secret)} if len(secret) > 5 else ():
                text = text.replace(form, "[secret]")
        words = "".join(each if each.isprintable() else " " for each in text).split()
        return " ".join(words)[:QUOTED_CHARACTERS]


def contacts(alerting: Alerting) -> list[Contact]:
    found = []
    if alerting.webhook:
        found.append(Contact("webhook", alerting.webhook, dict))
    if alerting.slack:
        found.append(Contact("slack", alerting.slack, _slack))
    if key := alerting.pagerduty_key:
        found.append(Contact("pagerduty", alerting.pagerduty_url, partial(_pagerduty, key), key))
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
    event = {"routing_key": key, "dedup_key": xxh3_128_hexdigest(notification["groupKey"].encode())}
    if notification["status"] == "resolved":
        return event | {"event_action": "resolve"}
    alert = notification["alerts"][0]
    labels, texts = alert["labels"], alert["annotations"]
    details = {name: text[:4000] for name, text in (labels | texts).items()}
    return event | {
        "event_action": "trigger",
        "client": "prefixwatch",
        "client_url": alert["generatorURL"],
        "links": [{"href": url, "text": name} for name, url in links(texts).items()],
        "payload": {
            "summary": notification["title"][:1024],
            "source": labels.get("service", "")[:255] or "prefixwatch",
            "severity": labels["severity"],
            "custom_details": details,
        },
    }
