"""What users can set about alerts."""

from dataclasses import dataclass, field
from urllib.parse import urlsplit

from prefixwatch.core.errors import SetupError

WASTE_PER_HOUR = 10.0
PAGERDUTY_URL = "https://events.pagerduty.com/v2/enqueue"

_PAGERDUTY_HOSTS = ("events.pagerduty.com", "events.eu.pagerduty.com")
_SLACK_HOSTS = ("hooks.slack.com", "hooks.slack-gov.com")


@dataclass(frozen=True)
class Alerting:
    """A webhook's URL is often its secret, so none is ever shown."""

    webhook: str | None = field(default=None, repr=False)
    slack: str | None = field(default=None, repr=False)
    pagerduty_key: str | None = field(default=None, repr=False)
    pagerduty_url: str = PAGERDUTY_URL
    public_url: str | None = None
    waste_per_hour: float = WASTE_PER_HOUR

    def __post_init__(self) -> None:
        for name in ("webhook", "slack", "pagerduty_url", "public_url"):
            if url := getattr(self, name):
                check_url(url, f"--{name.replace('_', '-')}")
        if _host(self.webhook or "") in _PAGERDUTY_HOSTS:
            raise SetupError(
                "--webhook is PagerDuty's Events API, which would refuse every alert. "
                "Set PREFIXWATCH_PAGERDUTY_KEY instead."
            )
        # Slack refuses the body that other webhooks get.
        if self.webhook and is_slack(self.webhook):
            if self.slack not in (None, "", self.webhook):
                raise SetupError("--webhook is a Slack URL and --slack is another. Give one.")
            object.__setattr__(self, "slack", self.webhook)
            object.__setattr__(self, "webhook", None)

    @property
    def contacts(self) -> dict[str, str]:
        """The secret of each kind of contact that is set."""
        secrets = {"webhook": self.webhook, "slack": self.slack, "pagerduty": self.pagerduty_key}
        return {kind: secret for kind, secret in secrets.items() if secret}


def check_url(url: str, setting: str) -> None:
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or url.split() != [url]:
        raise SetupError(f"{setting} should be a URL that begins with http:// or https://.")


def is_slack(url: str) -> bool:
    """An incoming webhook. A Slack workflow's trigger, at the same host, takes any JSON."""
    return _host(url) in _SLACK_HOSTS and urlsplit(url).path.startswith("/services/")


def _host(url: str) -> str:
    return (urlsplit(url).hostname or "").rstrip(".")
