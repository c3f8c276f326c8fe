"""Sets Grafana up over its HTTP API. It reads everything before it changes anything."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import requests
from grafana_api.grafana_api import GrafanaException

from prefixwatch.alerts.grafana.client import connect, find
from prefixwatch.alerts.grafana.contact_points import VARIABLES, integrations
from prefixwatch.alerts.grafana.rule_groups import UID_PREFIX, rule_groups
from prefixwatch.alerts.grafana.setup import Json, Setup
from prefixwatch.alerts.settings import check_url
from prefixwatch.core.errors import SetupError
from prefixwatch.core.server.grafana import FOLDER, PLUGIN

TOKEN_VARIABLE = "PREFIXWATCH_GRAFANA_TOKEN"

_ALERTING = "/v1/provisioning"
_EDITABLE = {"X-Disable-Provenance": "true"}


class Update(NamedTuple):
    action: str
    """create, update, unchanged, or resend for what holds a secret that cannot be read back."""
    subject: str
    write: Callable[[], object]


def push(
    url: str,
    token: str | None,
    setup: Setup,
    contacts: Mapping[str, str],
    password: str | None,
    dry_run: bool,
) -> Iterator[Update]:
    """Yields each step once it is done. `contacts` has the secret of each kind to set."""
    check_url(url, "--url")
    if not (token or urlsplit(url).password):
        raise SetupError(f"Set {TOKEN_VARIABLE} to the token of a Grafana service account.")
    grafana = connect(url, token)
    try:
        steps = [
            _folder(grafana),
            _datasource(grafana, setup, password),
            *(_dashboard(grafana, dashboard) for dashboard in setup.dashboards.values()),
            *_alerting(grafana, setup, contacts),
        ]
        for step in steps:
            if step.action != "unchanged" and not dry_run:
                step.write()
            yield step
    except GrafanaException as error:
        message = f"Grafana answered {error.status_code}: {_message(error.response)}"
        for secret in filter(None, [*contacts.values(), password]):
            message = message.replace(secret, "[secret]")
        if error.status_code in (401, 403):
            message += f"\nSet {TOKEN_VARIABLE} to the token of a service account that is an Admin."
        raise SetupError(message) from None
    except (requests.TooManyRedirects, requests.JSONDecodeError):
        raise SetupError("--url redirects, or is not Grafana. Give Grafana's root URL.") from None
    except requests.RequestException as error:
        host = urlsplit(url).hostname
        raise SetupError(f"Cannot reach Grafana at {host}: {type(error).__name__}.") from None


def _folder(grafana: Any) -> Update:
    found = find(grafana.folder.get_folder, FOLDER)
    create = partial(grafana.folder.create_folder, FOLDER, FOLDER)
    return Update("unchanged" if found else "create", f"folder {FOLDER}", create)


def _datasource(grafana: Any, setup: Setup, password: str | None) -> Update:
    uid, wanted = setup.datasource_uid, setup.datasource()
    path = f"/datasources/uid/{uid}"
    found = find(grafana.api.GET, path)
    if found and found["type"] != PLUGIN:
        raise SetupError(f"The datasource {uid} is a {found['type']}, not a {PLUGIN}.")
    if not (found or setup.datasource_url):
        raise SetupError(
            f"Grafana has no datasource with the uid {uid}. Name yours with --datasource-uid, or "
            "create one with --datasource-url."
        )
    secret = {"secureJsonData": {"password": password}} if password else {}
    subject = f"datasource {uid}"
    if not found:
        return Update(
            "create", subject, partial(grafana.datasource.create_datasource, wanted | secret)
        )
    merged = found | {"jsonData": found.get("jsonData", {}) | wanted["jsonData"]}
    action = _action(found, merged, bool(secret)) if setup.datasource_url else "unchanged"
    return Update(action, subject, partial(grafana.api.PUT, path, merged | secret))


def _dashboard(grafana: Any, dashboard: Json) -> Update:
    found = find(grafana.dashboard.get_dashboard, dashboard["uid"])
    action = "create"
    if found:
        own = {name: found["dashboard"].get(name) for name in ("id", "version")}
        action = "unchanged" if found["dashboard"] | own == dashboard | own else "update"
    body = {"dashboard": dashboard, "folderUid": FOLDER, "overwrite": True}
    write = partial(grafana.dashboard.update_dashboard, body)
    return Update(action, f"dashboard {dashboard['uid']}", write)


def _alerting(grafana: Any, setup: Setup, contacts: Mapping[str, str]) -> Iterator[Update]:
    points = f"{_ALERTING}/contact-points"
    listed = find(grafana.api.GET, points)
    if listed is None:
        raise SetupError("This Grafana has no alerting provisioning API. Use `grafana export`.")
    if setup.contact_point and setup.contact_point not in {point["name"] for point in listed}:
        raise SetupError(f"Grafana has no contact point named {setup.contact_point!r}.")
    existing = {point["uid"]: point for point in listed}
    for wanted in integrations(contacts, setup.pagerduty_url):
        found, subject = existing.get(wanted["uid"]), f"contact point {wanted['uid']}"
        hidden = [name for name, v in (found or wanted)["settings"].items() if v == "[REDACTED]"]
        visible = wanted | {"settings": wanted["settings"] | dict.fromkeys(hidden, "[REDACTED]")}
        call, path = (grafana.api.PUT, f"/{wanted['uid']}") if found else (grafana.api.POST, "")
        write = partial(call, points + path, wanted, _EDITABLE)
        yield Update(_action(found, visible, bool(hidden)), subject, write)

    # A push from a shell that lacks a secret must not cut the rules off from that contact.
    kinds = set(contacts)
    for kind in sorted(VARIABLES.keys() - kinds):
        if any(uid.startswith(UID_PREFIX) and uid.endswith(f"-{kind}") for uid in existing):
            needed = {point["uid"] for point in integrations({kind: ""}, setup.pagerduty_url)}
            if not needed <= existing.keys():
                raise SetupError(
                    f"Grafana notifies {kind}, and the rules now need more contact points for it. "
                    f"Set {VARIABLES[kind]} for this push, or delete those that it has."
                )
            kinds.add(kind)
    for group in rule_groups(setup, kinds):
        yield _rule_group(grafana, group)


def _rule_group(grafana: Any, group: Json) -> Update:
    """The PUT replaces the group, so it carries over the user's rules, pauses and routing."""
    path = f"{_ALERTING}/folder/{FOLDER}/rule-groups/{group['title']}"
    found = find(grafana.api.GET, path)
    before = {rule["uid"]: rule for rule in found["rules"]} if found else {}
    rules = []
    for rule in group["rules"]:
        old = before.get(rule["uid"], {})
        rules.append(
            {k: old[k] for k in ("isPaused", "notification_settings") if old.get(k)} | rule
        )
    rules += [rule for uid, rule in before.items() if not uid.startswith(UID_PREFIX)]
    if before:
        rules = [rule | {"orgID": found["rules"][0]["orgID"]} for rule in rules]
    wanted = group | {"rules": rules}
    write = partial(grafana.api.PUT, path, wanted, _EDITABLE)
    return Update(_action(found, wanted), f"rules {group['title']}", write)


def _action(found: Json | None, wanted: Json, has_secret: bool = False) -> str:
    if not found:
        return "create"
    if not _contains(found, wanted):
        return "update"
    return "resend" if has_secret else "unchanged"


def _contains(found: Any, wanted: Any) -> bool:
    """Grafana adds defaults and ids to what it is given."""
    if isinstance(wanted, dict) and isinstance(found, dict):
        return all(_contains(found.get(name), value) for name, value in wanted.items())
    if isinstance(wanted, list) and isinstance(found, list):
        return len(found) == len(wanted) and all(map(_contains, found, wanted))
    return bool(found == wanted)


def _message(response: object) -> str:
    return str(response.get("message", response)) if isinstance(response, dict) else "not JSON"
