"""The client of Grafana's HTTP API, for `grafana push` and `doctor`."""

from collections.abc import Callable
from typing import Any
from urllib.parse import unquote, urlsplit

from grafana_api.grafana_api import GrafanaException
from grafana_api.grafana_face import GrafanaFace


def connect(url: str, token: str | None) -> Any:
    """It logs in with the token, else with the URL's user and password, else not at all."""
    parts = urlsplit(url)
    login = parts.password and (unquote(parts.username or ""), unquote(parts.password))
    grafana = GrafanaFace(
        token or login,
        host=parts.netloc.rpartition("@")[2],
        url_path_prefix=f"{parts.path.strip('/')}/".lstrip("/"),
        protocol=parts.scheme,
        timeout=30,
    )
    if not (token or login):
        grafana.api.auth = None  # The library would send "Bearer None".
    grafana.api.s.max_redirects = 0  # A redirected POST becomes a GET, and seems to succeed.
    return grafana


def find(get: Callable[[str], Any], key: str) -> Any:
    """None where Grafana answers 404."""
    try:
        return get(key)
    except GrafanaException as error:
        if error.status_code != 404:
            raise
        return None
