"""Validation against the foundation SDK's JSON schemas, and the checks that those miss."""

import json
import re

import pytest
from jsonschema import Draft7Validator

UID = re.compile(r"[A-Za-z0-9_-]{1,40}")


@pytest.fixture(scope="session")
def grafana_schemas(test_data):
    return Schemas(test_data / "grafana-schemas")


class Schemas:
    """Each method returns what is wrong with a document: nothing, if it is valid."""

    def __init__(self, folder):
        self._schemas = {
            path.name.partition(".")[0]: json.loads(path.read_text())
            for path in folder.glob("*.jsonschema.json")
        }
        # These refuse what Grafana itself writes.
        dashboard = self._schemas["dashboard"]["definitions"]
        dashboard["MatcherConfig"]["properties"]["options"] = {}
        dashboard["DynamicConfigValue"]["properties"]["value"] = {}

    def errors(self, file, definition, document):
        definitions = self._schemas[file]["definitions"]
        schema = {"definitions": definitions, "$ref": f"#/definitions/{definition}"}
        found = Draft7Validator(schema).iter_errors(document)
        return [f"{definition} {error.json_path}: {error.message[:300]}" for error in found]

    def dashboard(self, dashboard):
        errors = self.errors("dashboard", "Dashboard", dashboard) + _uid_errors(dashboard)
        panels = dashboard.get("panels", [])
        for panel in panels + [inner for row in panels for inner in row.get("panels", [])]:
            kind = panel.get("type")
            if kind in self._schemas and "options" in panel:
                errors += self.errors(kind, "Options", panel["options"])
            if custom := panel.get("fieldConfig", {}).get("defaults", {}).get("custom"):
                errors += self.errors(kind, "FieldConfig", custom)
        return errors

    def rule_group(self, group):
        """In the shape of the provisioning HTTP API."""
        errors = self.errors("alerting", "RuleGroup", group)
        for rule in group.get("rules", []):
            errors += _uid_errors(rule)
            queries = rule.get("data", [])
            if rule.get("condition") not in [query["refId"] for query in queries]:
                errors.append(f"{rule.get('uid')}: the condition names no query")
            for query in queries:
                if query["datasourceUid"] == "__expr__":
                    errors += self.errors("expr", "TypeThreshold", query["model"])
        return errors


def _uid_errors(document):
    return [] if UID.fullmatch(document.get("uid", "")) else [f"bad uid {document.get('uid')!r}"]
