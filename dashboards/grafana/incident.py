"""One incident: the changed place, and the turns of its conversation."""

from grafana_foundation_sdk.builders.dashboard import TextBoxVariable

from prefixwatch.core.dimensions import COARSE, CONVERSATION_NAME
from prefixwatch.core.server.grafana import INCIDENT
from prefixwatch.dashboards.grafana.board import DOLLARS, Board
from prefixwatch.dashboards.grafana.sql import WASTE, WHOSE_CODE, chosen, facts, total, variable
from prefixwatch.processors.analysis.lookup.pool import By

# An incident is shown whole, whatever the time range.
_IS_IT = f"r.incident = {variable('incident')}"
_FIRST = f"(SELECT * FROM db.mismatches AS r WHERE {_IS_IT} ORDER BY time, key LIMIT 1)"
_COUNTED = f"{_IS_IT} AND {chosen(*COARSE)}"

_SUMMARY = facts(
    {
        "first changed": "first_changed",
        "cause": "cause",
        "detail": "detail",
        **WHOSE_CODE,
        "fix": "fix",
        "failing in": "concat(service, ' ', environment, ' ', version, ', on ', model)",
        "produced in": "trimBoth(concat(producer_service, ' ', producer_version))",
        "outcome": "concat(reason, ', ', outcome, ', from ', block_path)",
        "the API says": "api_diagnosis",
        "tenant": "tenant",
        "conversation": CONVERSATION_NAME,
        "request id": "request_id",
        "trace id": "trace_id",
    },
    _FIRST,
)
_PLACES = f"""
    SELECT JSONExtractString(edit, 'path') AS place, JSONExtractString(edit, 'cause') AS edit_cause,
        JSONExtractString(edit, 'detail') AS what_changed, min(r.time) AS first_seen
    FROM (SELECT time, finding FROM db.mismatches AS r WHERE {_IS_IT} ORDER BY time LIMIT 200) AS r
    ARRAY JOIN JSONExtractArrayRaw(finding, 'edits') AS edit
    GROUP BY place, edit_cause, what_changed ORDER BY first_seen, place LIMIT 100
"""
# An edit to the opening can put the producer in another conversation than the failing requests.
_TURNS = f"""
    WITH failed AS (
        SELECT key, conversation, producer_key, outcome, blocks, first_changed, wasted_usd, problem
        FROM db.mismatches AS r WHERE {_IS_IT}
    )
    SELECT
        fromUnixTimestamp64Nano(e.time_ns, 'UTC') AS began, e.service AS service,
        e.version AS version, e.model AS model,
        if(e.key IN (SELECT producer_key FROM failed), 'produced the block', f.outcome) AS part,
        f.first_changed AS first_changed, f.blocks AS failing_blocks, e.status AS status,
        e.cache_read_tokens AS cache_read,
        e.cache_write_5m_tokens + e.cache_write_1h_tokens AS cache_written,
        if(f.key = 0, 0, f.wasted_usd) AS wasted_usd, f.problem AS problem,
        e.request_id AS request_id
    FROM db.exchanges AS e LEFT JOIN failed AS f ON f.key = e.key
    WHERE e.operation = 'generate' AND e.conversation IN (
        SELECT conversation FROM failed UNION ALL
        SELECT conversation FROM db.links
        WHERE kind = {By.KEY:d} AND value IN (SELECT producer_key FROM failed)
    )
    ORDER BY began LIMIT 1 BY e.key LIMIT 2000
"""


def draw(board: Board) -> None:
    board.dashboard.with_variable(TextBoxVariable("incident").label("Incident"))
    board.begin(INCIDENT, "Incident", "now-24h")
    board.stat("Failing requests", total("count()", "mismatches", _COUNTED), bad=True, width=8)
    board.stat("Most failing blocks", total("max(blocks)", "mismatches", _COUNTED), width=8)
    board.stat("Wasted", total(WASTE, "mismatches", _COUNTED), DOLLARS, width=8)
    board.table("The edit and its fix", _SUMMARY, height=11, width=12)
    board.table("Changed places", _PLACES, height=11, width=12)
    board.table("Turns of the conversation", _TURNS, height=14)
