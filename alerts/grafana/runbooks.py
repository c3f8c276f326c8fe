"""The runbooks as a dashboard, so that an alert's link works wherever Grafana does."""

import json

from grafana_foundation_sdk.builders import dashboard, text
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models.text import TextMode

from prefixwatch.alerts.grafana.setup import Json
from prefixwatch.alerts.rule import Rule
from prefixwatch.alerts.rules import RULES
from prefixwatch.core.server.grafana import RUNBOOKS


def panel_id(rule: Rule) -> int:
    return RULES.index(rule) + 1


def runbooks_dashboard() -> Json:
    builder = dashboard.Dashboard("prefixwatch: runbooks").uid(RUNBOOKS).tags(["prefixwatch"])
    for rule in RULES:
        panel = text.Panel().id(panel_id(rule)).span(12).height(14)
        builder.with_panel(panel.mode(TextMode.MARKDOWN).content(rule.runbook))
    built: Json = json.loads(JSONEncoder().encode(builder.build()))
    return built
