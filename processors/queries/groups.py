"""Incidents and warnings in groups, as the page and Grafana both list them."""

MAX_GROUPS = 100


def incident_groups_sql(view: str, where: str) -> str:
    """`where` may call the view of mismatches `r`."""
    return f"""
        SELECT
            max(r.time) AS last_seen, service, cause, place,
            uniqExact(incident) AS incidents, count() AS requests,
            sum(r.wasted_usd) AS wasted_usd,
            argMax(version, r.time) AS latest_version, argMax(outcome, r.time) AS latest_outcome,
            argMax(incident, r.time) AS latest_incident, argMax(fix, r.time) AS latest_fix
        FROM {view} AS r WHERE {where}
        GROUP BY service, cause, place ORDER BY last_seen DESC LIMIT {MAX_GROUPS}
    """


def warning_groups_sql(view: str, where: str) -> str:
    return f"""
        SELECT max(r.time) AS last_seen, service, kind, count() AS requests,
            argMax(version, r.time) AS latest_version, argMax(fix, r.time) AS latest_fix
        FROM {view} AS r WHERE {where}
        GROUP BY service, kind ORDER BY last_seen DESC LIMIT {MAX_GROUPS}
    """
