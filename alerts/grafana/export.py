"""Provisioning files. Secrets stay out of them: Grafana reads those from its environment."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from prefixwatch.alerts.grafana.contact_points import integrations
from prefixwatch.alerts.grafana.rule_groups import duration, rule_groups
from prefixwatch.alerts.grafana.setup import PASSWORD_VARIABLE, Json, Setup
from prefixwatch.core.errors import SetupError
from prefixwatch.core.server.grafana import FOLDER

PROVISIONING = "/etc/grafana/provisioning"

_HEADER = "# Written by `prefixwatch grafana export`, which overwrites any edit.\n"
_HTTP_ONLY = ("orgID", "folderUID", "ruleGroup")


class _Variable(str):
    """The name of one that Grafana is to expand."""


def provisioning_files(setup: Setup, contacts: Mapping[str, str], mount: str) -> dict[str, str]:
    """Their text, by relative path. `mount` is where Grafana will find them.

    `contacts` has, for each kind of contact, the variable that holds its secret.
    """
    provider = {
        "name": FOLDER,
        "type": "file",
        # By title, as the rules name it: with a uid there could be two folders of that title.
        "folder": FOLDER,
        "options": {"path": f"{mount.rstrip('/')}/dashboards/{FOLDER}"},
    }
    sections = {
        "dashboards": {"providers": [_escaped(provider)]},
        "alerting": {
            "contactPoints": _contact_points(setup, contacts),
            "groups": list(map(_group, rule_groups(setup, contacts))),
        },
    }
    if setup.datasource_url:
        password = {"secureJsonData": {"password": _Variable(PASSWORD_VARIABLE)}}
        sections["datasources"] = {"datasources": [_escaped(setup.datasource() | password)]}
    files = {f"{name}/{FOLDER}.yaml": _yaml(content) for name, content in sections.items()}
    for uid, dashboard in setup.dashboards.items():
        text = json.dumps(dashboard, indent=2, sort_keys=True)
        files[f"dashboards/{FOLDER}/{uid}.json"] = text + "\n"
    return files


def write_files(folder: Path, files: dict[str, str]) -> None:
    try:
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text, "utf-8")
    except OSError as error:
        raise SetupError(f"Cannot write {error.filename}: {error.strerror}.") from error


def _contact_points(setup: Setup, contacts: Mapping[str, str]) -> list[Json]:
    points: dict[str, list[Json]] = {}
    secrets = {kind: _Variable(variable) for kind, variable in contacts.items()}
    for integration in integrations(secrets, setup.pagerduty_url):
        points.setdefault(integration.pop("name"), []).append(_escaped(integration))
    return [{"name": name, "receivers": receivers} for name, receivers in points.items()]


def _group(group: Json) -> Json:
    rules = [
        {
            # Grafana expands nothing in queries and annotations.
            name: value if name in ("data", "annotations") else _escaped(value)
            for name, value in rule.items()
            if name not in _HTTP_ONLY
        }
        for rule in group["rules"]
    ]
    interval = duration(group["interval"])
    return {"name": group["title"], "folder": FOLDER, "interval": interval, "rules": rules}


def _escaped(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _escaped(item) for name, item in value.items()}
    if isinstance(value, _Variable):
        # Grafana expands the result of ${NAME} a second time, which spoils a secret with a $.
        return f"${value}"
    return value.replace("$", "$$") if isinstance(value, str) else value


class _Dumper(yaml.SafeDumper):
    def represent_scalar(self, tag: str, value: str, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)


def _yaml(content: Json) -> str:
    document = {"apiVersion": 1} | content
    return _HEADER + yaml.dump(document, Dumper=_Dumper, sort_keys=False, width=10_000)
