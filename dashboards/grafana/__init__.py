"""Grafana dashboards as code, which `make grafana` writes to deploy/grafana. Start at board.py."""

import json
from typing import Any

from grafana_foundation_sdk.cog.encoder import JSONEncoder

from prefixwatch.dashboards.grafana import cost, health, incident, overview, problem
from prefixwatch.dashboards.grafana.board import Board


def dashboards(datasource_uid: str, database: str) -> dict[str, dict[str, Any]]:
    """By uid, as plain JSON data."""
    built = {}
    for module in (overview, problem, incident, cost, health):
        board = Board(datasource_uid, database)
        module.draw(board)
        document = json.loads(JSONEncoder().encode(board.dashboard.build()))
        built[document["uid"]] = document
    return built
