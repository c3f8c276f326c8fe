"""What is to be set up in Grafana, whichever way it gets there."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote, urlsplit

from prefixwatch.alerts.settings import check_url
from prefixwatch.core.errors import SetupError
from prefixwatch.core.server.grafana import PLUGIN

Json = dict[str, Any]

PASSWORD_VARIABLE = "PREFIXWATCH_DATASOURCE_PASSWORD"


@dataclass(frozen=True, kw_only=True)
class Setup:
    dashboards: Mapping[str, Json]
    """By uid."""
    database: str
    datasource_uid: str
    datasource_url: str | None
    """How Grafana reaches ClickHouse. None leaves the datasource to the user."""
    contact_point: str | None
    """One of the user's own, in place of ours."""
    pagerduty_url: str
    waste_per_hour: float

    def __post_init__(self) -> None:
        if self.datasource_url:
            check_url(self.datasource_url, "--datasource-url")
            if urlsplit(self.datasource_url).password:
                raise SetupError(f"Give the datasource's password in {PASSWORD_VARIABLE}.")

    def datasource(self) -> Json:
        """Without its password."""
        url = urlsplit(self.datasource_url or "")
        secure = url.scheme == "https"
        return {
            "uid": self.datasource_uid,
            "name": self.datasource_uid,
            "type": PLUGIN,
            "access": "proxy",
            "jsonData": {
                "host": url.hostname,
                "port": url.port or (8443 if secure else 8123),
                "protocol": "http",
                "secure": secure,
                "username": unquote(url.username or "default"),
                "defaultDatabase": self.database,
            },
        }
