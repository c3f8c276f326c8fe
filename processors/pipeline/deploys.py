"""Notes which deploys and models have had traffic, for the states of problems and for alerts."""

from prefixwatch.processors.analysis.lookup.model_rules import runs_check
from prefixwatch.processors.store.database import Database


def note_deploys(database: Database, condition: str) -> None:
    """`condition` picks rows of `exchanges`. Noting them again changes nothing."""
    database.command(f"""
        INSERT INTO service_hours (service, environment, version, hour, first_seen, last_success)
        SELECT service, environment, version, toStartOfHour(time) AS hour,
            min(if(intDiv(time_ns, 1000000000) = toUInt32(time),
                fromUnixTimestamp64Micro(intDiv(time_ns, 1000), 'UTC'), time)),
            maxIf(time, status = 200 AND error_type = '')
        FROM exchanges WHERE {condition} AND operation = 'generate'
        GROUP BY service, environment, version, hour
    """)
    _note_models(database, condition)


def _note_models(database: Database, condition: str) -> None:
    """Alert rules read the analysis's own answer, so that no SQL has to repeat its rules."""
    stored = database.tuples(f"""
        SELECT model, runs_check FROM (SELECT DISTINCT model FROM exchanges WHERE {condition}) AS e
        LEFT JOIN (SELECT model, runs_check FROM checked_models FINAL) AS c USING (model)
    """)
    database.insert(
        "checked_models",
        [
            {"model": model, "runs_check": not checked}
            for model, checked in stored
            if checked != bool(runs_check(model))
        ],
    )
